#include "protocols/failure/fd_all.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "covey/error.h"
#include "group/failure.pb.h"
#include "protocols/codec.h"
#include "protocols/control.h"
#include "protocols/failure/detours.h"
#include "stack/rate_limit.h"
#include "stack/registry.h"
#include "stack/signals.h"
#include "stack/timer.h"

namespace covey {
namespace {

constexpr std::size_t max_detour_header_bytes = 24;

struct HeartbeatTiming {
  Duration timeout;
  Duration interval;

  /// If the stack gives only one of the timeout and the interval, the other is adjusted to fit it.
  explicit HeartbeatTiming(const Attributes& attributes)
      : timeout(attributes.duration("timeout")), interval(attributes.duration("interval")) {
    if (!attributes.written("timeout")) timeout = std::max(timeout, 4 * interval);
    if (!attributes.written("interval")) interval = std::min(interval, timeout / 6);
    if (interval >= timeout) throw ConfigError("interval must be shorter than timeout");
  }

  Duration tick() const { return std::min(interval / 2, timeout / 8); }
  /// After this much silence a heartbeat is overdue, and the member is asked for one.
  Duration late() const { return std::min(interval * 3 / 2, timeout / 3); }
  /// After this much silence on the direct link, the link counts as broken.
  Duration broken() const { return std::min(interval * 5 / 2, timeout / 2); }
};

class FdAll final : public ControlProtocol {
 public:
  FdAll(Environment& environment, const Attributes& attributes)
      : ControlProtocol(environment), timing_(attributes) {}

  void handle_up(Batch&& batch) override;
  void handle_down(Batch&& batch) override;
  void notify_down(Event&& event) override;
  std::size_t overhead() const override { return max_detour_header_bytes + header_cost; }

 private:
  /// How long a member has been silent. The times grow by timer ticks and not by the clock: if this
  /// process is paused it misses its ticks, and so does not blame the others for what it did not
  /// hear.
  struct Peer {
    Duration silence{};
    Duration direct_silence{};
    Duration multicast_silence{};
    bool suspected = false;
  };

  void install(std::shared_ptr<const View> view);
  void tick();
  void age(const Member& member, Peer& peer);
  void update_detours();
  void check_multicast();
  wire::Liveness heartbeat() const;
  void hear(MemberId member, Peer& peer);
  void receive(Batch&& batch, bool direct);
  void receive_heartbeat(MemberId from, const wire::Liveness::Heartbeat& beat);
  void receive_detour(wire::Liveness& header, Batch&& batch);

  HeartbeatTiming timing_;
  std::shared_ptr<const View> view_;
  std::unordered_map<MemberId, Peer> peers_;
  Detours detours_{env(),
                   {timing_.broken(), timing_.timeout},
                   [this](Batch&& batch, const wire::Liveness& header) {
                     push_header(batch, header.SerializeAsString());
                     env().pass_down(std::move(batch));
                   }};
  Duration since_heartbeat_{};
  Timer timer_{env(), [this] { tick(); }};
  RateLimit multicast_warning_;
  std::uint64_t& multicast_silent_ = env().counter("members_heard_only_by_unicast");
};

void FdAll::notify_down(Event&& event) {
  if (const auto* change = std::get_if<ViewChange>(&event)) install(change->view);
  if (const auto* alive = builtin_if<Alive>(event)) {
    const auto peer = peers_.find(alive->member);
    if (peer != peers_.end()) hear(alive->member, peer->second);
    return;
  }
  env().pass_down(std::move(event));
}

void FdAll::install(std::shared_ptr<const View> view) {
  view_ = std::move(view);
  for (const auto& [member, reason] : view_->departed) peers_.erase(member.id);
  for (const MemberId member : view_->joined) {
    if (member != self_id()) peers_.try_emplace(member);
  }
  detours_.install(view_);
  update_detours();
  if (!timer_.running()) timer_.start(timing_.tick());
}

void FdAll::tick() {
  timer_.start(timing_.tick());
  if (peers_.empty()) return;
  for (const Member& member : view_->members) {
    if (member.id != self_id()) age(member, peers_.at(member.id));
  }
  detours_.age_reports(timing_.tick());
  update_detours();
  check_multicast();
  since_heartbeat_ += timing_.tick();
  if (since_heartbeat_ + timing_.tick() <= timing_.interval) return;
  since_heartbeat_ = {};
  handle_down(control(everyone, heartbeat().SerializeAsString()));
}

void FdAll::age(const Member& member, Peer& peer) {
  if (peer.direct_silence >= timing_.late()) {
    wire::Liveness probe = heartbeat();
    probe.mutable_heartbeat()->set_answer_wanted(true);
    Batch batch = control(member.id, probe.SerializeAsString());
    if (detours_.needed_for(member.id)) detours_.send(batch, member.id);
    env().pass_down(std::move(batch));
  }
  // The part of a tick since the last frame is not counted, so no suspicion comes early.
  if (peer.silence >= timing_.timeout && !std::exchange(peer.suspected, true)) {
    env().pass_up(Suspicion{member.id});
  }
  for (Duration* age : {&peer.silence, &peer.direct_silence, &peer.multicast_silence}) {
    *age += timing_.tick();
  }
}

void FdAll::update_detours() {
  detours_.update([this](MemberId id) { return peers_.at(id).direct_silence > timing_.broken(); });
}

void FdAll::check_multicast() {
  multicast_silent_ = 0;
  if (!stack().wire().multicast) return;
  for (const Member& member : view_->members) {
    if (member.id == self_id()) continue;
    const Peer& peer = peers_.at(member.id);
    if (peer.multicast_silence < 2 * timing_.timeout || peer.direct_silence > timing_.broken())
      continue;
    ++multicast_silent_;
    if (!multicast_warning_.allow(env().now())) continue;
    env().log(
        LogLevel::warning,
        fmt::format("unicasts from {} arrive, but its multicasts do not, so they are repaired "
                    "one by one. Check IGMP snooping, ip_ttl and firewalls, or use TCP",
                    member.name));
  }
}

wire::Liveness FdAll::heartbeat() const {
  wire::Liveness message;
  wire::Liveness::Heartbeat& beat = *message.mutable_heartbeat();
  encode(view_->id, *beat.mutable_view());
  beat.set_view_size(view_->members.size());
  beat.set_unheard(detours_.own_report());
  beat.set_endpoint(encode(env().self().endpoint));
  return message;
}

void FdAll::hear(MemberId member, Peer& peer) {
  peer.silence = {};
  if (std::exchange(peer.suspected, false)) env().pass_up(Suspicion{member, false});
}

void FdAll::handle_up(Batch&& batch) {
  receive(std::move(batch), true);
}

void FdAll::receive(Batch&& batch, bool direct) {
  const auto bytes = pop_header(batch);
  wire::Liveness header;
  if (bytes && !parse(*bytes, header)) return;
  const auto peer = peers_.find(batch.origin);
  if (peer != peers_.end() && !header.heartbeat().to_stranger()) {
    hear(batch.origin, peer->second);
    if (direct) peer->second.direct_silence = {};
    if (direct && batch.destination == everyone) peer->second.multicast_silence = {};
  }
  if (!bytes) return env().pass_up(std::move(batch));
  if (header.has_heartbeat()) return receive_heartbeat(batch.origin, header.heartbeat());
  if (header.has_detour() && direct && peer != peers_.end())
    receive_detour(header, std::move(batch));
}

void FdAll::receive_heartbeat(MemberId from, const wire::Liveness::Heartbeat& beat) {
  const auto id = decode(beat.view());
  if (!id) return count_malformed();
  const Contact holder{from, decode_endpoint(beat.endpoint())};
  if (!view_ || *id != view_->id)
    env().pass_up(builtin_signal(OtherView{holder, *id, beat.view_size()}));
  if (!view_ || beat.to_stranger()) return;

  const auto peer = peers_.find(from);
  if (peer == peers_.end()) {
    // The sender thinks that this member is in its view. Without multicast, only an answer can tell
    // it otherwise.
    if (stack().wire().multicast && !beat.answer_wanted()) return;
    wire::Liveness answer = heartbeat();
    answer.mutable_heartbeat()->set_to_stranger(true);
    return send_control(from, answer, holder.endpoint);
  }
  if (*id == view_->id) detours_.take_report(from, beat.unheard());
  if (!beat.answer_wanted()) return;
  Batch answer = control(from, heartbeat().SerializeAsString());
  if (detours_.needed_for(from)) detours_.send(answer, from);
  env().pass_down(std::move(answer));
}

void FdAll::handle_down(Batch&& batch) {
  if (batch.destination == everyone) {
    detours_.send_copies(batch);
  } else if (detours_.needed_for(batch.destination)) {
    const MemberId target = batch.destination;
    return detours_.send(std::move(batch), target);
  }
  env().pass_down(std::move(batch));
}

void FdAll::receive_detour(wire::Liveness& header, Batch&& batch) {
  const wire::Liveness::Detour& detour = header.detour();
  if (MemberId{detour.target()} != self_id()) return detours_.forward(header, std::move(batch));
  const MemberId origin{detour.origin()};
  const auto peer = peers_.find(origin);
  if (peer == peers_.end()) return;
  if (peer->second.direct_silence > timing_.timeout) {
    detours_.warn_of_broken_link(origin, batch.origin);
  }
  batch.endpoint = {};
  batch.origin = origin;
  batch.destination = detour.multicast() ? everyone : self_id();
  receive(std::move(batch), false);
}

}  // namespace

Duration silence_limit(const Attributes& fd_all) {
  return HeartbeatTiming(fd_all).timeout;
}

LayerType fd_all_layer() {
  return {
      .name = "FD_ALL",
      .summary = "Suspects silent members, and bridges broken links through other members",
      .rank = Rank::fd_all,
      .attributes = {{.name = "timeout",
                      .type = AttributeType::duration,
                      .default_value = "3s",
                      .help = "Silence before a suspicion; if not written, at least four intervals",
                      .min = 20},
                     {.name = "interval",
                      .type = AttributeType::duration,
                      .default_value = "500ms",
                      .help = "Between heartbeats; if not written, at most a sixth of the timeout",
                      .min = 2}},
      .create = create_layer<FdAll>,
      .validate = [](const Attributes& attributes) { (void)HeartbeatTiming(attributes); }};
}

}  // namespace covey
