#include "protocols/failure/fd_all.h"

#include <algorithm>
#include <ranges>

#include "base/limits.h"
#include "group/failure.pb.h"
#include "protocols/codec.h"
#include "protocols/control.h"
#include "protocols/failure/detours.h"
#include "protocols/failure/multicast_check.h"
#include "protocols/failure/relays.h"
#include "protocols/failure/watch_list.h"
#include "stack/registry.h"
#include "stack/signals.h"
#include "stack/timer.h"

namespace covey {
namespace {

constexpr std::size_t max_detour_header_bytes = 26;
/// Keeps an alert within the smallest datagram.
constexpr int max_members_per_alert = 32;
constexpr std::size_t max_witnesses = 4;

class FdAll final : public ControlProtocol {
 public:
  FdAll(Environment& environment, const Attributes& attributes);

  void handle_up(Batch&& batch) override { receive(std::move(batch), Path::direct); }
  void handle_down(Batch&& batch) override;
  void notify_up(Event&& event) override;
  void notify_down(Event&& event) override;
  std::size_t overhead() const override;

 private:
  using Peer = WatchList::Peer;
  /// How a frame came. A relayed frame may be inside a detour, and nothing else is nested.
  enum class Path { direct, detour, relay };

  bool large() const { return view_ && view_->large(); }
  bool is_peer(MemberId member) const {
    return view_ && member != self_id() && view_->contains(member);
  }
  void install(std::shared_ptr<const IndexedView> view);
  void tick();
  void check(MemberId member, Peer& peer);
  void update_detours();
  void find_witnesses();
  bool is_poor_relay(MemberId member);
  void send_alerts();
  void separate();
  void send_heartbeats();
  wire::Liveness heartbeat() const;
  void send_both_ways(MemberId to, const wire::Liveness& header);
  void send_unicast(Batch&& batch);

  void hear(MemberId member, Peer& peer);
  void receive(Batch&& batch, Path path);
  void receive_heartbeat(MemberId from, const wire::Liveness::Heartbeat& beat);
  void receive_detour(wire::Liveness& header, Batch&& batch);
  void receive_relay(const wire::Liveness::Relay& relay, Batch&& batch);
  void receive_alert(const wire::Liveness::Alert& alert);

  HeartbeatTiming timing_;
  std::shared_ptr<const IndexedView> view_;
  TimePoint installed_at_;
  WatchList watched_{self_id(), timing_};
  std::vector<MemberId> helpers_;  ///< In a large view: some members that are well.
  std::vector<MemberId> witnesses_;
  Detours detours_{env(),
                   {timing_.broken(), timing_.timeout},
                   [this](Batch&& batch, const wire::Liveness& header) {
                     push_header(batch, header.SerializeAsString());
                     env().pass_down(std::move(batch));
                   }};
  Relays relays_{env(),
                 {[this](Batch&& batch, const wire::Liveness& header) {
                    push_header(batch, header.SerializeAsString());
                    send_unicast(std::move(batch));
                  },
                  [this](MemberId member) { return is_poor_relay(member); }}};
  MulticastCheck multicast_check_{env(), timing_};
  Duration since_heartbeat_{};
  Timer timer_{env(), [this] { tick(); }};
};

FdAll::FdAll(Environment& environment, const Attributes& attributes)
    : ControlProtocol(environment), timing_(attributes) {
  const std::size_t full_mesh = attributes.size("max_full_mesh");
  if (full_mesh != default_full_mesh) stack().advertise(full_mesh_key, std::to_string(full_mesh));
}

std::size_t FdAll::overhead() const {
  const std::size_t relay = stack().wire().multicast ? 0 : Relays::max_header_bytes + header_cost;
  return max_detour_header_bytes + header_cost + relay;
}

/// In a large view the others do not share a suspicion that comes from below, so this layer takes
/// it over and raises the alert.
void FdAll::notify_up(Event&& event) {
  const auto* suspicion = std::get_if<Suspicion>(&event);
  if (suspicion != nullptr && suspicion->suspected && large() && is_peer(suspicion->member)) {
    watched_.watch(suspicion->member, timing_.timeout).suspected = true;
  }
  env().pass_up(std::move(event));
}

void FdAll::notify_down(Event&& event) {
  if (const auto* change = std::get_if<ViewChange>(&event)) install(IndexedView::of(*change));
  if (const auto* alive = builtin_if<Alive>(event)) {
    if (Peer* peer = watched_.find(alive->member)) hear(alive->member, *peer);
    return;
  }
  env().pass_down(std::move(event));
}

void FdAll::install(std::shared_ptr<const IndexedView> view) {
  view_ = std::move(view);
  installed_at_ = env().now();
  watched_.install(view_);
  detours_.install(view_);
  relays_.install(view_);
  if (stack().wire().multicast && stack().wire().lossy) multicast_check_.install(view_);
  update_detours();
  if (!timer_.running()) timer_.start(timing_.tick());
}

void FdAll::tick() {
  timer_.start(timing_.tick());
  if (view_->size() == 1) return;
  // The records age after the check, so no suspicion comes early.
  for (auto& [member, peer] : watched_.peers()) check(member, peer);
  watched_.tick();
  detours_.age_reports(timing_.tick());
  update_detours();
  multicast_check_.tick();
  if (large()) send_alerts();
  if (large() && watched_.peers().size() + 1 < view_->size() && watched_.is_cut_off()) separate();
  since_heartbeat_ += timing_.tick();
  if (since_heartbeat_ + timing_.tick() <= timing_.interval) return;
  since_heartbeat_ = {};
  send_heartbeats();
}

void FdAll::check(MemberId member, Peer& peer) {
  // In a large view, a member whose own view lacks this one sends it no heartbeats unasked.
  const bool view_in_doubt = large() && (peer.dissent || peer.since_heartbeat > timing_.broken());
  if (peer.direct_silence >= timing_.late() || !peer.heard || view_in_doubt) {
    wire::Liveness probe = heartbeat();
    probe.mutable_heartbeat()->set_answer_wanted(true);
    send_both_ways(member, probe);
  }
  if (peer.silence >= timing_.timeout && !std::exchange(peer.suspected, true)) {
    env().pass_up(Suspicion{member});
  }
}

void FdAll::update_detours() {
  const auto is_unheard = [this](MemberId member) {
    return watched_.find(member)->direct_silence > timing_.broken();
  };
  if (!large()) return detours_.update(is_unheard);
  find_witnesses();
  detours_.clear();
  if (helpers_.empty()) return;
  // Nobody knows which path works, so each tick tries another.
  for (const auto& [member, peer] : watched_.peers()) {
    if (!watched_.needs_detour(peer)) continue;
    detours_.set(member, helpers_[env().random() % helpers_.size()], is_unheard(member));
  }
}

/// If this member has been removed, it hears only members with another view. They forward nothing
/// for it, but can still agree that a suspect is gone.
void FdAll::find_witnesses() {
  helpers_.clear();
  std::vector<MemberId> dissenters;
  for (const auto& [member, peer] : watched_.peers()) {
    if (!watched_.is_heard(peer) || watched_.needs_detour(peer)) continue;
    std::vector<MemberId>& list = watched_.is_well(peer) ? helpers_ : dissenters;
    if (list.size() < max_witnesses) list.push_back(member);
  }
  const std::vector<MemberId>& found = helpers_.empty() ? dissenters : helpers_;
  if (std::exchange(witnesses_, found) != found) env().pass_up(builtin_signal(Witnesses{found}));
}

/// A newcomer may not have the view yet, and could then pass nothing on.
bool FdAll::is_poor_relay(MemberId member) {
  const Peer* peer = watched_.find(member);
  if (peer != nullptr && (peer->suspected || watched_.needs_detour(*peer))) return true;
  return env().now() - installed_at_ < timing_.late() &&
         view_->position(member).value_or(0) + view_->view().joined.size() >= view_->size();
}

/// Gives up all the others at once, those that were never tried too. Any that are on this member's
/// side of a partition find it again by MERGE.
void FdAll::separate() {
  for (const Member& member : view_->members() | std::views::reverse) {
    if (member.id != self_id())
      env().pass_up(builtin_signal(Failed{member.id, LeaveReason::separated}));
  }
}

/// Tells the oldest member that is not suspected whom to look at.
void FdAll::send_alerts() {
  // A member that hears nobody is likely to be at fault itself.
  if (helpers_.empty()) return;
  const auto addressee = std::ranges::find_if(view_->members(), [&](const Member& member) {
    const Peer* peer = watched_.find(member.id);
    return peer == nullptr || !peer->suspected;
  });
  if (addressee->id == self_id()) return;
  wire::Liveness header;
  wire::Liveness::Alert& alert = *header.mutable_alert();
  bool long_ignored = false;
  const auto send = [&] {
    Batch batch = control(addressee->id, header.SerializeAsString());
    // If the relays have failed too, only a direct alert gets through.
    batch.relayed = !long_ignored;
    handle_down(std::move(batch));
    alert.Clear();
  };
  for (const auto& [member, peer] : watched_.peers()) {
    const Duration dissent = peer.dissent.value_or(Duration{});
    if (!peer.suspected && dissent <= timing_.broken()) continue;
    peer.suspected ? alert.add_silent(on_wire(member)) : alert.add_dissenting(on_wire(member));
    long_ignored |= std::max(peer.silence, dissent) > timing_.timeout + timing_.late();
    if (alert.silent_size() + alert.dissenting_size() == max_members_per_alert) send();
  }
  if (alert.silent_size() + alert.dissenting_size() > 0) send();
}

void FdAll::send_heartbeats() {
  const std::string header = heartbeat().SerializeAsString();
  if (!large()) return handle_down(control(everyone, header));
  for (const auto& [member, peer] : watched_.peers()) {
    if (peer.neighbour) send_unicast(control(member, header));
  }
}

wire::Liveness FdAll::heartbeat() const {
  wire::Liveness message;
  wire::Liveness::Heartbeat& beat = *message.mutable_heartbeat();
  encode(view_->id(), *beat.mutable_view());
  beat.set_view_size(view_->size());
  beat.set_unheard(detours_.own_report());
  beat.set_endpoint(encode(env().self().endpoint));
  return message;
}

/// The direct copy shows when a broken link has healed.
void FdAll::send_both_ways(MemberId to, const wire::Liveness& header) {
  Batch batch = control(to, header.SerializeAsString());
  if (detours_.needed_for(to)) detours_.send(batch, to);
  env().pass_down(std::move(batch));
}

void FdAll::handle_down(Batch&& batch) {
  const MemberId to = batch.destination;
  const bool relaying = large() && !stack().wire().multicast && batch.endpoint.empty();
  if (relaying && to == everyone) return relays_.spread(batch, self_id(), 0);
  if (relaying && batch.relayed && is_peer(to)) {
    return relays_.route(std::move(batch), std::array{on_wire(self_id())}, to);
  }
  if (to != everyone) return send_unicast(std::move(batch));
  detours_.send_copies(batch, [this](MemberId member) {
    // After a split, a large view may have detours to thousands that no path reaches.
    const Peer* peer = watched_.find(member);
    return !large() || (peer != nullptr && watched_.is_well(*peer));
  });
  env().pass_down(std::move(batch));
}

void FdAll::send_unicast(Batch&& batch) {
  const MemberId to = batch.destination;
  if (detours_.needed_for(to)) return detours_.send(std::move(batch), to);
  if (large() && watched_.find(to) == nullptr && is_peer(to)) watched_.note_sent(to);
  env().pass_down(std::move(batch));
}

void FdAll::hear(MemberId member, Peer& peer) {
  peer.silence = {};
  peer.heard = true;
  if (std::exchange(peer.suspected, false)) env().pass_up(Suspicion{member, false});
}

void FdAll::receive(Batch&& batch, Path path) {
  const auto bytes = pop_header(batch);
  wire::Liveness header;
  if (bytes && !parse(*bytes, header)) return;
  const MemberId from = batch.origin;
  if (!header.heartbeat().to_stranger()) {
    Peer* peer = watched_.find(from);
    if (peer != nullptr) hear(from, *peer);
    if (peer != nullptr && path == Path::direct) peer->direct_silence = {};
    if (path == Path::direct) watched_.note_received(from);
    if (path == Path::direct) multicast_check_.note_frame(from, batch.destination == everyone);
  }
  if (!bytes) return env().pass_up(std::move(batch));
  if (header.has_heartbeat() && path != Path::relay)
    return receive_heartbeat(from, header.heartbeat());
  if (!is_peer(from)) return;
  if (header.has_relay() && path != Path::relay)
    return receive_relay(header.relay(), std::move(batch));
  if (header.has_alert() && large()) receive_alert(header.alert());
  if (header.has_detour() && path == Path::direct) receive_detour(header, std::move(batch));
}

void FdAll::receive_heartbeat(MemberId from, const wire::Liveness::Heartbeat& beat) {
  const auto id = decode(beat.view());
  if (!id) return count_malformed();
  const Contact holder{from, decode_endpoint(beat.endpoint())};
  const bool same_view = view_ && *id == view_->id();
  const Peer* known = watched_.find(from);
  // GMS also hears when a disagreement ends, so that a late heartbeat does not seem to continue it.
  if (!same_view || (known != nullptr && known->dissent))
    env().pass_up(builtin_signal(OtherView{holder, *id, beat.view_size()}));
  if (Peer* peer = watched_.find(from)) {
    peer->since_heartbeat = {};
    peer->dissent = same_view ? std::nullopt : std::optional(peer->dissent.value_or(Duration{}));
  }
  if (!view_ || beat.to_stranger()) return;

  if (!is_peer(from)) {
    // The sender thinks that this member is in its view. Without multicast, only an answer can tell
    // it otherwise.
    if (stack().wire().multicast && !beat.answer_wanted()) return;
    wire::Liveness answer = heartbeat();
    answer.mutable_heartbeat()->set_to_stranger(true);
    return send_control(from, answer, holder.endpoint);
  }
  if (same_view && !large()) detours_.take_report(from, beat.unheard());
  if (beat.answer_wanted()) send_both_ways(from, heartbeat());
}

void FdAll::receive_detour(wire::Liveness& header, Batch&& batch) {
  const wire::Liveness::Detour& detour = header.detour();
  if (MemberId{detour.target()} != self_id()) return detours_.forward(header, std::move(batch));
  const MemberId origin{detour.origin()};
  if (!is_peer(origin)) return;
  if (detour.unheard() && large()) {
    watched_.watch(origin, timing_.timeout).detour_left = timing_.broken();
    if (!detours_.needed_for(origin)) detours_.set(origin, batch.origin, false);
  }
  const Peer* peer = watched_.find(origin);
  if (peer != nullptr && peer->direct_silence > timing_.timeout) {
    detours_.warn_of_broken_link(origin, batch.origin);
  }
  batch.endpoint = {};
  batch.origin = origin;
  batch.destination = detour.multicast() ? everyone : self_id();
  receive(std::move(batch), Path::detour);
}

void FdAll::receive_relay(const wire::Liveness::Relay& relay, Batch&& batch) {
  const MemberId target{relay.target()};
  const std::size_t most_origins = target == everyone ? 1 : Relays::max_origins(batch);
  const std::span origins(relay.origins().data(), relay.origins().size());
  if (origins.empty() || origins.size() > most_origins || relay.prefix_bits() > UINT8_MAX) {
    return count_malformed();
  }
  if (target != everyone && target != self_id()) {
    return relays_.route(std::move(batch), origins, target);
  }
  batch.endpoint = {};
  batch.destination = target;
  for (const auto origin : origins) {
    batch.origin = MemberId{origin};
    if (batch.origin != self_id() && batch.origin != everyone) receive(Batch(batch), Path::relay);
  }
  if (target != everyone) return;
  // If the frame brings a view, this runs once that view is in force, and so avoids those who left.
  stack().enter([this, held = std::move(batch), bits = relay.prefix_bits()] {
    relays_.spread(held, held.origin, bits);
  });
}

/// An alert is only one member's word. This member watches those whom it names, and has its own
/// suspicion verified.
void FdAll::receive_alert(const wire::Liveness::Alert& alert) {
  for (const auto id : alert.dissenting()) {
    if (is_peer(MemberId{id})) watched_.watch(MemberId{id}, timing_.timeout);
  }
  for (const auto id : alert.silent()) {
    const MemberId member{id};
    if (!is_peer(member)) continue;
    Peer& peer = watched_.watch(member, timing_.timeout);
    if (watched_.is_heard(peer) || std::exchange(peer.suspected, true)) continue;
    env().pass_up(Suspicion{member});
  }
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
                      .min = 2},
                     {.name = "max_full_mesh",
                      .type = AttributeType::integer,
                      .default_value = std::to_string(default_full_mesh),
                      .help =
                          "In a larger view each member watches four others, and multicasts over "
                          "TCP are relayed. The coordinator's counts",
                      .min = 2,
                      .max = limits::members}},
      .create = create_layer<FdAll>,
      .validate = [](const Attributes& attributes) { (void)HeartbeatTiming(attributes); }};
}

}  // namespace covey
