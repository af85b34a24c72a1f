#include "stack/transport.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/hash.h"
#include "stack/frame.h"
#include "stack/signals.h"
#include "stack/slot.h"

namespace covey {
namespace {

/// Foreign senders beyond this many are only counted.
constexpr std::size_t max_reported_strangers = 16;

class TransportLayer final : public Protocol, WireReceiver {
 public:
  explicit TransportLayer(Slot& slot) : Protocol(slot), slot_(slot) {}

  void start() override {
    wire_ = slot_.host().open_wire(slot_.resolved().layers.front(), slot_, *this);
    slot_.set_wire(wire_->info());
  }

  std::size_t overhead() const override { return frame_prefix_bytes; }
  void handle_down(Batch&& batch) override;
  void notify_down(Event&& event) override;

 private:
  void receive(Bytes frame, const Endpoint& source) override;
  void note_connecting() override { env().pass_up(builtin_signal(Searching{})); }
  void note_mismatch(const std::string& cause) override {
    env().pass_up(builtin_signal(Mismatch{cause, true}));
  }
  void send_to_member(MemberId member, Frame&& frame);
  void send_to_all(Frame&& frame);
  void send(const Endpoint& to, MemberId member, Frame&& frame);
  void count_sent(const Frame& frame);
  void install(const View& view);
  void reject(FrameFault fault, const Endpoint& source);

  Slot& slot_;
  std::uint64_t cluster_ = stable_hash(env().cluster());
  std::unique_ptr<Wire> wire_;
  std::map<MemberId, Endpoint> routes_;
  std::set<std::pair<FrameFault, Endpoint>> reported_;
  bool left_ = false;

  std::uint64_t& frames_sent_ = env().counter("frames_sent");
  std::uint64_t& bytes_sent_ = env().counter("bytes_sent");
  std::uint64_t& frames_received_ = env().counter("frames_received");
  std::uint64_t& bytes_received_ = env().counter("bytes_received");
  std::uint64_t& foreign_ = env().counter("foreign_frames");
  std::uint64_t& malformed_ = env().counter("malformed_frames");
  std::uint64_t& oversized_ = env().counter("oversized_frames");
};

void TransportLayer::handle_down(Batch&& batch) {
  if (left_) return;
  const std::size_t size = frame_prefix_bytes + batch.headers.size() + batch.body.size();
  if (size > slot_.wire().max_frame || batch.headers.size() > UINT16_MAX) {
    if (oversized_++ > 0) return;
    return env().log(LogLevel::error,
                     fmt::format("dropped a frame of {} bytes, as the limit is {}; a layer below "
                                 "FRAG added more than it declared",
                                 size, slot_.wire().max_frame));
  }
  const Endpoint endpoint = batch.endpoint;
  const MemberId destination = batch.destination;
  Frame frame = encode_frame(cluster_, std::move(batch));
  if (!endpoint.empty()) return send(endpoint, destination, std::move(frame));
  if (destination != everyone) return send_to_member(destination, std::move(frame));
  send_to_all(std::move(frame));
}

void TransportLayer::send_to_member(MemberId member, Frame&& frame) {
  if (slot_.wire().bound.empty()) return send({}, member, std::move(frame));
  const auto route = routes_.find(member);
  if (route != routes_.end()) send(route->second, member, std::move(frame));
}

void TransportLayer::send_to_all(Frame&& frame) {
  if (slot_.wire().multicast) {
    count_sent(frame);
    return wire_->multicast(std::move(frame));
  }
  for (const auto& [member, endpoint] : routes_) send(endpoint, member, Frame(frame));
}

void TransportLayer::send(const Endpoint& to, MemberId member, Frame&& frame) {
  // An earlier member may have had this member's address, and a frame for it must not come back
  // here.
  if (!to.empty() && to == env().self().endpoint) return;
  count_sent(frame);
  wire_->send(to, member, std::move(frame));
}

void TransportLayer::count_sent(const Frame& frame) {
  ++frames_sent_;
  bytes_sent_ += frame.size();
}

void TransportLayer::notify_down(Event&& event) {
  if (const auto* change = std::get_if<ViewChange>(&event)) install(*change->view);
  if (std::holds_alternative<Left>(event)) left_ = true;
  if (builtin_if<Drain>(event) != nullptr) env().pass_up(builtin_signal(Drained{}));
}

void TransportLayer::install(const View& view) {
  for (const auto& [member, reason] : view.departed) {
    routes_.erase(member.id);
    const bool reused = std::ranges::count(view.members, member.endpoint, &Member::endpoint) > 0;
    if (reason == LeaveReason::unreachable && !reused) wire_->reset(member.endpoint);
  }
  for (const Member& member : view.members) {
    if (member.id != env().self().id) routes_[member.id] = member.endpoint;
  }
}

void TransportLayer::receive(Bytes frame, const Endpoint& source) {
  if (left_) return;
  // The reliable layers clear the flag on what they deliver.
  Batch batch{.unreliable = true, .endpoint = source};
  const FrameFault fault = decode_frame(cluster_, frame, batch);
  if (fault != FrameFault::none) return reject(fault, source);
  const MemberId self = env().self().id;
  if (batch.origin == self || (batch.destination != everyone && batch.destination != self)) return;
  ++frames_received_;
  bytes_received_ += frame.size();
  env().pass_up(std::move(batch));
}

void TransportLayer::reject(FrameFault fault, const Endpoint& source) {
  ++(fault == FrameFault::malformed ? malformed_ : foreign_);
  // Another cluster is reported once, however many members it has.
  const Endpoint sender = fault == FrameFault::other_cluster ? Endpoint{} : source.with_port(0);
  if (reported_.size() >= max_reported_strangers || !reported_.emplace(fault, sender).second)
    return;
  const char* what = "traffic that is not Covey's";
  if (fault == FrameFault::other_version) what = "traffic of another wire version";
  if (fault == FrameFault::other_cluster) {
    if (slot_.on_other_cluster()) return slot_.on_other_cluster()(source);
    what = "another cluster's traffic; give each cluster its own address or port";
  }
  env().log(LogLevel::warning,
            fmt::format("{} sends {}. It is dropped, and only counted from now on",
                        source.empty() ? "a peer" : source.to_string(), what));
}

}  // namespace

std::unique_ptr<Protocol> create_transport(Environment& environment,
                                           const Attributes& /*attributes*/) {
  return std::make_unique<TransportLayer>(static_cast<Slot&>(environment));
}

}  // namespace covey
