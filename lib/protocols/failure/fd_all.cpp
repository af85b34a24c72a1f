#include "protocols/failure/fd_all.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "covey/error.h"
#include "group/failure.pb.h"
#include "protocols/codec.h"
#include "protocols/control.h"
#include "protocols/failure/paths.h"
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

  /// Whichever of the two is left out follows the one that is written.
  explicit HeartbeatTiming(const Attributes& attributes)
      : timeout(attributes.duration("timeout")), interval(attributes.duration("interval")) {
    if (!attributes.written("timeout")) timeout = std::max(timeout, 4 * interval);
    if (!attributes.written("interval")) interval = std::min(interval, timeout / 6);
    if (interval >= timeout) throw ConfigError("interval must be shorter than timeout");
  }

  Duration tick() const { return std::min(interval / 2, timeout / 8); }
  /// A heartbeat is overdue, and worth asking for.
  Duration late() const { return std::min(interval * 3 / 2, timeout / 3); }
  /// The link counts as broken.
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
  /// Ages grow by ticks rather than by the clock. A member that was stalled misses its ticks, so
  /// it does not blame the others for its own silence.
  struct Peer {
    Duration silence{};
    Duration direct_silence{};
    Duration multicast_silence{};
    Duration report_age = std::chrono::hours(1);
    MemberBits unheard;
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
  void send_detour(Batch batch, MemberId target);
  MemberId next_hop(MemberId target) const;

  HeartbeatTiming timing_;
  std::shared_ptr<const View> view_;
  std::unordered_map<MemberId, Peer> peers_;
  MemberBits unheard_;
  std::map<MemberId, MemberId> detours_;  ///< From a target to the member that leads to it.
  Duration since_heartbeat_{};
  Timer timer_{env(), [this] { tick(); }};
  RateLimit bridge_warning_;
  RateLimit multicast_warning_;
  std::uint64_t& bridged_frames_ = env().counter("bridged_frames");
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
  // Reports number the members by the old view.
  for (auto& [member, peer] : peers_) peer.report_age = timing_.timeout;
  update_detours();
  if (!timer_.running()) timer_.start(timing_.tick());
}

void FdAll::tick() {
  timer_.start(timing_.tick());
  if (peers_.empty()) return;
  for (const Member& member : view_->members) {
    if (member.id != self_id()) age(member, peers_.at(member.id));
  }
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
    if (detours_.contains(member.id)) send_detour(batch, member.id);
    env().pass_down(std::move(batch));
  }
  // The part of a tick since the last frame is not counted, so no suspicion comes early.
  if (peer.silence >= timing_.timeout && !std::exchange(peer.suspected, true)) {
    env().pass_up(Suspicion{member.id});
  }
  for (Duration* age :
       {&peer.silence, &peer.direct_silence, &peer.multicast_silence, &peer.report_age}) {
    *age += timing_.tick();
  }
}

void FdAll::update_detours() {
  unheard_.clear();
  LinkReports reports;
  std::size_t self = 0;
  bool all_well = true;
  for (const Member& member : view_->members) {
    if (member.id == self_id()) {
      self = reports.size();
      reports.push_back(&unheard_);
      continue;
    }
    const Peer& peer = peers_.at(member.id);
    if (peer.direct_silence > timing_.broken()) set_member_bit(unheard_, reports.size());
    reports.push_back(peer.report_age <= timing_.broken() ? &peer.unheard : nullptr);
    all_well = all_well && peer.unheard.empty();
  }
  const auto previous = std::exchange(detours_, {});
  if (all_well && unheard_.empty()) return;
  const std::vector<std::size_t> hops = first_hops(reports, self, env().random() % UINT16_MAX);
  for (std::size_t target = 0; target < hops.size(); ++target) {
    const MemberId id = view_->members[target].id;
    if (hops[target] != target) {
      detours_[id] = view_->members[hops[target]].id;
    } else if (const auto old = previous.find(id); old != previous.end()) {
      // After a view change nobody has reported yet, and the old way is the best guess. It lapses,
      // since members that went on without us never report, and pass nothing on for us.
      const bool awaited = !reports[target] && peers_.at(id).report_age <= 2 * timing_.timeout;
      if (awaited && peers_.contains(old->second)) detours_.insert(*old);
    }
  }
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
  beat.set_unheard(unheard_);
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
    // It takes us for a member of its view, and without multicast it would not hear otherwise.
    if (stack().wire().multicast && !beat.answer_wanted()) return;
    wire::Liveness answer = heartbeat();
    answer.mutable_heartbeat()->set_to_stranger(true);
    return send_control(from, answer, holder.endpoint);
  }
  if (*id == view_->id) {
    peer->second.unheard = beat.unheard();
    peer->second.report_age = {};
  }
  if (!beat.answer_wanted()) return;
  Batch answer = control(from, heartbeat().SerializeAsString());
  if (detours_.contains(from)) send_detour(answer, from);
  env().pass_down(std::move(answer));
}

MemberId FdAll::next_hop(MemberId target) const {
  const auto detour = detours_.find(target);
  return detour != detours_.end() ? detour->second : target;
}

void FdAll::handle_down(Batch&& batch) {
  if (batch.destination == everyone) {
    for (const auto& [target, via] : detours_) send_detour(batch, target);
  } else if (detours_.contains(batch.destination)) {
    const MemberId target = batch.destination;
    return send_detour(std::move(batch), target);
  }
  env().pass_down(std::move(batch));
}

void FdAll::send_detour(Batch batch, MemberId target) {
  wire::Liveness header;
  header.mutable_detour()->set_origin(on_wire(self_id()));
  header.mutable_detour()->set_target(on_wire(target));
  header.mutable_detour()->set_multicast(batch.destination == everyone);
  push_header(batch, header.SerializeAsString());
  batch.destination = next_hop(target);
  batch.endpoint = {};
  env().pass_down(std::move(batch));
}

void FdAll::receive_detour(wire::Liveness& header, Batch&& batch) {
  wire::Liveness::Detour& detour = *header.mutable_detour();
  const MemberId origin{detour.origin()};
  const MemberId target{detour.target()};
  batch.endpoint = {};
  if (target != self_id()) {
    if (detour.hops() >= max_detour_hops || !peers_.contains(target)) return;
    ++bridged_frames_;
    detour.set_hops(detour.hops() + 1);
    push_header(batch, header.SerializeAsString());
    batch.destination = next_hop(target);
    return env().pass_down(std::move(batch));
  }
  const auto peer = peers_.find(origin);
  if (peer == peers_.end()) return;
  if (peer->second.direct_silence > timing_.timeout && bridge_warning_.allow(env().now())) {
    env().log(LogLevel::warning,
              fmt::format("the link from {} is broken; its frames come through {}",
                          view_->find(origin)->name, view_->find(batch.origin)->name));
  }
  batch.origin = origin;
  batch.destination = detour.multicast() ? everyone : target;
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
