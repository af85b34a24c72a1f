#include "stack/transport.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/hash.h"
#include "stack/frame.h"
#include "stack/indexed_view.h"
#include "stack/router_transport.h"
#include "stack/runs.h"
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
    open_routers();
    const std::size_t max_frame = slot_.wire().max_frame;
    max_bytes_ = sends_runs(slot_) ? max_run_bytes(max_frame) : max_frame;
    run_prefix_ =
        encode_frame(cluster_, {.origin = env().self().id, .destination = run_addressee}).head;
  }

  std::size_t overhead() const override { return frame_prefix_bytes; }
  void handle_down(Batch&& batch) override;
  void notify_down(Event&& event) override;

 private:
  void open_routers();
  void receive(Bytes frame, const Endpoint& source) override;
  void note_connecting() override { env().pass_up(builtin_signal(Searching{})); }
  void note_mismatch(const std::string& cause) override {
    env().pass_up(builtin_signal(Mismatch{cause, true}));
  }
  void send_to_member(MemberId member, Frame&& frame);
  void send_to_all(Frame&& frame);
  void send(const Endpoint& to, MemberId member, Frame&& frame);
  void count_sent(const Frame& frame);
  void install(std::shared_ptr<const IndexedView> view);
  void deliver(const Bytes& frame, const Endpoint& source);
  void reject(FrameFault fault, const Endpoint& source);

  Slot& slot_;
  std::uint64_t cluster_ = stable_hash(env().cluster());
  std::unique_ptr<Wire> wire_;
  std::unique_ptr<Wire> routers_;  ///< Of a member on TCP, for those on TUNNEL. It may be null.
  std::size_t max_bytes_ = 0;      ///< Of a frame, which is sent as a run if the wire takes less.
  std::string run_prefix_;
  std::uint32_t last_run_ = 0;
  RunCollector runs_;
  std::shared_ptr<const IndexedView> view_;
  std::set<std::pair<FrameFault, Endpoint>> reported_;
  bool left_ = false;

  std::uint64_t& frames_sent_ = env().counter("frames_sent");
  std::uint64_t& bytes_sent_ = env().counter("bytes_sent");
  std::uint64_t& runs_sent_ = env().counter("runs_sent");
  std::uint64_t& frames_received_ = env().counter("frames_received");
  std::uint64_t& bytes_received_ = env().counter("bytes_received");
  std::uint64_t& foreign_ = env().counter("foreign_frames");
  std::uint64_t& malformed_ = env().counter("malformed_frames");
  std::uint64_t& oversized_ = env().counter("oversized_frames");
};

void TransportLayer::open_routers() {
  const ResolvedLayer& own = slot_.resolved().layers.front();
  const std::vector<HostPort> hosts = routers_beside_tcp(own);
  if (hosts.empty()) return;
  routers_ = slot_.host().open_wire(router_transport(slot_.resolved(), hosts), slot_, *this);
  WireInfo both = wire_->info();
  both.max_frame = std::min(both.max_frame, routers_->info().max_frame);
  both.routers = true;
  slot_.set_wire(both);
  slot_.advertise(routers_key, "1");
}

void TransportLayer::handle_down(Batch&& batch) {
  if (left_) return;
  const std::size_t size = frame_prefix_bytes + batch.headers.size() + batch.body.size();
  if (size > max_bytes_ || batch.headers.size() > UINT16_MAX) {
    if (oversized_++ > 0) return;
    return env().log(
        LogLevel::error,
        fmt::format("dropped a frame of {} bytes, as the limit is {}; a layer below "
                    "FRAG added more than it declared, or the frame was being passed on "
                    "for a member with a larger mtu",
                    size, max_bytes_));
  }
  const Endpoint endpoint = batch.endpoint;
  const MemberId destination = batch.destination;
  const bool to_routers = routers_ && batch.to_routers && destination == everyone;
  Frame frame = encode_frame(cluster_, std::move(batch));
  if (to_routers) return send({}, everyone, std::move(frame));
  if (size > slot_.wire().max_frame) {
    ++runs_sent_;
    frame = cut_into_run(frame, run_prefix_, ++last_run_, slot_.wire().max_frame);
  }
  if (!endpoint.empty()) return send(endpoint, destination, std::move(frame));
  if (destination != everyone) return send_to_member(destination, std::move(frame));
  send_to_all(std::move(frame));
}

void TransportLayer::send_to_member(MemberId member, Frame&& frame) {
  if (slot_.wire().bound.empty()) return send({}, member, std::move(frame));
  const Member* found = view_ ? view_->find(member) : nullptr;
  if (found != nullptr) return send(found->endpoint, member, std::move(frame));
  if (routers_) send({}, member, std::move(frame));
}

void TransportLayer::send_to_all(Frame&& frame) {
  if (slot_.wire().multicast) {
    count_sent(frame);
    return wire_->multicast(std::move(frame));
  }
  if (!view_) return;
  for (const MemberId member : view_->sorted_ids()) {
    if (member != env().self().id) send_to_member(member, Frame(frame));
  }
}

void TransportLayer::send(const Endpoint& to, MemberId member, Frame&& frame) {
  // An earlier member may have had this member's address, and a frame for it must not come back
  // here.
  if (!to.empty() && to == env().self().endpoint) return;
  count_sent(frame);
  if (to.empty() && routers_) return routers_->send(to, member, std::move(frame));
  wire_->send(to, member, std::move(frame));
}

void TransportLayer::count_sent(const Frame& frame) {
  ++frames_sent_;
  bytes_sent_ += frame.size();
}

void TransportLayer::notify_down(Event&& event) {
  if (const auto* change = std::get_if<ViewChange>(&event)) install(IndexedView::of(*change));
  if (std::holds_alternative<Left>(event)) left_ = true;
  if (builtin_if<Drain>(event) != nullptr) env().pass_up(builtin_signal(Drained{}));
}

void TransportLayer::install(std::shared_ptr<const IndexedView> view) {
  view_ = std::move(view);
  std::set<Endpoint> failed;
  for (const auto& [member, reason] : view_->view().departed) {
    if (reason == LeaveReason::unreachable) failed.insert(member.endpoint);
  }
  if (failed.empty()) return;
  // A new member may have taken over the address.
  for (const Member& member : view_->members()) failed.erase(member.endpoint);
  for (const Endpoint& endpoint : failed) wire_->reset(endpoint);
}

void TransportLayer::receive(Bytes frame, const Endpoint& source) {
  if (left_) return;
  const auto origin = origin_if_addressed(cluster_, frame.view(), run_addressee);
  if (!origin) return deliver(frame, source);
  const auto whole = runs_.add(*origin, frame.view().substr(frame_prefix_bytes));
  if (whole) deliver(*whole, source);
}

void TransportLayer::deliver(const Bytes& frame, const Endpoint& source) {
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
