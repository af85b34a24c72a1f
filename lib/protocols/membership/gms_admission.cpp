#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "config/text.h"
#include "group/membership.pb.h"
#include "protocols/codec.h"
#include "protocols/membership/gms_protocol.h"
#include "stack/headers.h"
#include "stack/router_transport.h"
#include "stack/signals.h"
#include "stack/wire_layers.h"

namespace covey {
namespace {

constexpr std::size_t max_refusal_bytes = 400;
/// A member without `Feature::large_groups` cannot read a larger view.
constexpr std::size_t max_members_of_old_release = 1024;

/// One of two groups that cannot unite.
struct CompetingGroup {
  /// A group's size counts only once its coordinator has been a member for a minute, so that a few
  /// newcomers cannot displace the real group.
  std::size_t weight() const { return age_ms >= 60'000 ? size : 0; }
  bool yields_to(const CompetingGroup& other) const {
    return std::pair(weight(), age_ms) < std::pair(other.weight(), other.age_ms);
  }

  std::size_t size = 0;
  std::uint64_t age_ms = 0;
};

/// A member that has no address can be reached only through a router.
std::optional<Fatal> missing_routers(const View& view, const std::vector<Member>& newcomers) {
  const Member* tunnelled = nullptr;
  const Member* direct = nullptr;
  for (const auto* members : {&view.members, &newcomers}) {
    for (const Member& member : *members) {
      if (member.endpoint.empty()) tunnelled = &member;
      if (!member.endpoint.empty() && !member.advertised.contains(routers_key)) direct = &member;
    }
  }
  if (tunnelled == nullptr || direct == nullptr) return {};
  return Fatal{fmt::format("{} is on TUNNEL, but {} is on TCP without gossip_router_hosts",
                           config::excerpt(tunnelled->name), config::excerpt(direct->name)),
               Fatal::Kind::misconfigured};
}

}  // namespace

/// A joiner compares the layers too, because it may be unable to read the refusal of a group that
/// has other layers.
void Gms::on_found(const Found& found) {
  std::optional<std::string> conflict;
  if (phase_ == Phase::joining && !found.joining() && found.wire_layers) {
    const Member other{.name = found.member.endpoint.empty() ? "a member of the group"
                                                             : found.member.endpoint.to_string(),
                       .advertised = {{wire_layers_key, *found.wire_layers}}};
    conflict = find_conflict(env().self(), other);
  }
  if (conflict) joiner_.on_mismatch({.cause = *conflict, .forgeable = false});
  joiner_.on_found(found, !conflict);
}

void Gms::ask_to_join(const Contact& member) {
  wire::Membership request;
  encode(own_record(), *request.mutable_join());
  request.set_join_only(join_only_);
  send(member, cut(request));
}

/// With SEQUENCER, a member that was removed misses the multicasts of all the others. It comes back
/// only once each of them has seen that it was gone.
bool Gms::ready_to_merge() const {
  if (stack().resolved().find(Rank::sequencer) == nullptr) return true;
  return std::ranges::all_of(uninformed_,
                             [&](MemberId member) { return pending_.is_gone(member); });
}

void Gms::ask_to_merge(const Found& group) {
  if (phase_ != Phase::member || given_up_ || !acting() || !ready_to_merge()) return;
  merging_until_ = env().now() + merge_patience(group.view_size);
  wire::Membership request;
  encode(pending_.survivors(view_->view()), *request.mutable_merge());
  request.set_age_ms((env().now() - member_since_) / std::chrono::milliseconds(1));
  const std::vector<Piece> pieces = cut(request);
  send(group.coordinator, pieces);
  if (group.member.id != group.coordinator.id) send(group.member, pieces);
}

/// A member that is not the coordinator passes the request on, once.
bool Gms::admits_now(wire::Membership& request) {
  if (acting()) return !given_up_;
  const Member* coordinator = pending_.acting_coordinator(view_->view());
  if (coordinator == nullptr || request.forwarded()) return false;
  request.set_forwarded(true);
  send({coordinator->id}, cut(request));
  return false;
}

void Gms::on_join(wire::Membership& request) {
  auto joiner = decode(request.join());
  if (!joiner) return count_malformed();
  if (view_->contains(joiner->id) || history_.has_ended(joiner->id, env().now())) return;
  // The coordinator may be the one that cannot reach the joiner.
  if (const auto objection =
          joiner->endpoint.empty() ? missing_routers(view_->view(), {*joiner}) : std::nullopt) {
    return refuse({joiner->id}, *objection);
  }
  if (!admits_now(request) || pending_.has_joiner(joiner->id)) return;
  // To be the first voter among observers is to found a group.
  if (request.join_only() &&
      std::ranges::all_of(pending_.expected_members(view_->view()), &Member::observer)) {
    return;
  }
  if (const auto objection = objection_to({*joiner})) {
    return refuse({joiner->id, joiner->endpoint}, *objection);
  }
  pending_.add_joiner(std::move(*joiner));
  schedule_change();
}

void Gms::on_merge(wire::Membership& request) {
  auto subgroup = decode(request.merge());
  if (!subgroup) return count_malformed();
  const TimePoint now = env().now();
  const Contact asker{subgroup->coordinator().id, subgroup->coordinator().endpoint};
  if (now < merging_until_ || history_.must_wait(asker.id, now)) return;
  std::erase_if(subgroup->members, [&](const Member& member) {
    return member.id == self_id() || history_.has_ended(member.id, now);
  });
  const bool all_known = std::ranges::all_of(
      subgroup->members, [&](const Member& member) { return view_->contains(member.id); });
  const bool repeated = all_known && subgroup->id.number < view_->id().number;
  if (subgroup->members.empty() || repeated || !admits_now(request) || !ready_to_merge()) return;
  if (const auto objection = objection_to(subgroup->members)) {
    const CompetingGroup own{
        view_->size(),
        static_cast<std::uint64_t>((now - member_since_) / std::chrono::milliseconds(1))};
    if (own.yields_to({subgroup->members.size(), request.age_ms()})) return give_up(*objection);
    return refuse(asker, *objection);
  }
  pending_.add_subgroup(std::move(*subgroup));
  schedule_change();
}

std::optional<Fatal> Gms::objection_to(const std::vector<Member>& newcomers) const {
  if (auto objection = missing_routers(view_->view(), newcomers)) return objection;
  std::vector<const Member*> all = pending_.expected_members(view_->view());
  const std::span present(all);
  std::set<std::string_view> compared;
  for (const Member& newcomer : newcomers) {
    const auto layers = newcomer.advertised.find(wire_layers_key);
    const bool silent = layers == newcomer.advertised.end();
    if (!compared.insert(silent ? "unknown" : std::string_view(layers->second)).second) continue;
    for (const Member* member : present) {
      if (auto conflict = find_conflict(newcomer, *member))
        return Fatal{std::move(*conflict), Fatal::Kind::misconfigured};
    }
  }
  for (const Member& newcomer : newcomers) all.push_back(&newcomer);
  return objection_to_size(all);
}

/// The most members that a view with these may have.
std::size_t Gms::capacity(const std::vector<const Member*>& members) const {
  const std::size_t most = attributes_.size("max_members");
  const auto is_old = [](const Member* member) {
    return !has_feature(*member, Feature::large_groups);
  };
  return std::ranges::any_of(members, is_old) ? std::min(most, max_members_of_old_release) : most;
}

/// `all` may list a member twice.
std::optional<Fatal> Gms::objection_to_size(const std::vector<const Member*>& all) const {
  const std::size_t most = capacity(all);
  if (all.size() <= most) return {};
  std::unordered_set<MemberId> ids;
  for (const Member* member : all) ids.insert(member->id);
  if (ids.size() <= most) return {};
  const bool lowered = most < attributes_.size("max_members");
  return Fatal{fmt::format("the group is full: its limit is {} members{}", most,
                           lowered ? " if one of them is of release 0.1" : "")};
}

void Gms::refuse(const Contact& member, const Fatal& objection) {
  refused_("refused {}: {}", member.endpoint.empty() ? "a member" : member.endpoint.to_string(),
           objection.reason);
  send_refusal(member, objection, false);
}

void Gms::send_refusal(const Contact& member, const Fatal& objection, bool advisory) {
  wire::Membership message;
  wire::Refusal& refusal = *message.mutable_refusal();
  refusal.set_reason(objection.reason);
  refusal.set_misconfigured(objection.misconfigured());
  refusal.set_advisory(advisory);
  send(member, cut(message));
}

void Gms::on_refusal(const wire::Refusal& refusal) {
  const std::string reason = refusal.reason().substr(0, max_refusal_bytes);
  if (refusal.advisory()) return on_mismatch({reason});
  give_up({reason, refusal.misconfigured() ? Fatal::Kind::misconfigured : Fatal::Kind::other});
}

/// A coordinator of release 0.1 admits anyone, so each member also compares its layers with those
/// of the older members.
void Gms::check_own_layers() {
  const auto own_position = view_->position(self_id());
  for (const MemberId member : view_->view().joined) {
    if (view_->position(member) >= own_position) return;
    if (auto conflict = find_conflict(env().self(), *view_->find(member)))
      return give_up({*conflict, Fatal::Kind::misconfigured});
  }
}

/// Handles a request that cannot even be read, because its sender has a lower layer, such as
/// ENCRYPT, that this member lacks.
bool Gms::intercept_unreadable(const Batch& batch) {
  if (!batch.unreliable || batch.headers.empty() || (view_ && view_->contains(batch.origin))) {
    return false;
  }
  const auto layer = missing_layer(stack().resolved(), top_tag(batch).value_or(0));
  if (!layer) return false;
  const std::string stranger =
      batch.endpoint.empty() ? "a client of the router" : batch.endpoint.host();
  const std::string cause =
      fmt::format("{} has {}, but {} does not", stranger, *layer, env().self().name);
  on_mismatch({cause});
  // Only searches are answered, so that two members never trade refusals without end.
  if (view_ && batch.destination == everyone && advisories_.allow(env().now())) {
    send_refusal({batch.origin, batch.endpoint}, {cause, Fatal::Kind::misconfigured}, true);
  }
  return true;
}

void Gms::on_mismatch(const Mismatch& mismatch) {
  if (!mismatch.logged) mismatched_("cannot form one group: {}", mismatch.cause);
  if (phase_ > Phase::joining) return;
  joiner_.on_mismatch(mismatch);
  env().pass_up(builtin_signal(mismatch));
}

void Gms::on_blocking(const Blocking& blocking) {
  const Member* member = view_ ? view_->find(blocking.member) : nullptr;
  if (member == nullptr) return;
  const char* timeout = member->observer() ? "slow_observer_timeout" : "slow_member_timeout";
  const Duration limit = attributes_.duration(timeout);
  if (limit == Duration{} || blocking.duration < limit) return;
  const std::string reason =
      fmt::format("the application of {} took no messages from {} for longer than {}",
                  config::excerpt(member->name), config::excerpt(env().self().name), timeout);
  refuse({member->id, member->endpoint}, {reason});
}

void Gms::give_up(Fatal cause) {
  if (phase_ > Phase::member || std::exchange(given_up_, true)) return;
  joiner_.stop();
  env().pass_up(builtin_signal(std::move(cause)));
}

}  // namespace covey
