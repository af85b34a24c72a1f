#include "protocols/election/elector.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "group/membership.pb.h"
#include "protocols/codec.h"
#include "protocols/control.h"
#include "stack/features.h"
#include "stack/profile.h"
#include "stack/signals.h"

namespace covey {
namespace {

using std::chrono::milliseconds;

constexpr int renewals_per_lease = 3;
constexpr int retries_per_lease = 30;
constexpr Duration longest_vote_retry = milliseconds(100);
/// The candidate shortens each lease by this share, because two clocks never run at quite the
/// same rate.
constexpr int clock_drift_divisor = 32;
/// Votes that arrive within this time, for each member of the view, are counted in one go.
constexpr Duration counting_delay = std::chrono::microseconds(10);
/// If there is still no quorum after this many leases, the missing members are out of reach, since
/// a merge would have brought them back by then.
constexpr int leases_before_shortage = 2;
/// In a large view on datagrams, the votes are spread over this much time for each member, so that
/// they do not overflow the candidate's socket.
constexpr Duration vote_spacing = std::chrono::microseconds(25);

}  // namespace

Elector::Elector(Environment& environment, Duration lease, Send send)
    : environment_(environment), lease_(lease), send_(std::move(send)) {}

void Elector::describe(wire::Membership& view_message) const {
  quorum_.tell(*view_message.mutable_electorate(), true);
  view_message.set_has_leader(announces_lead());
}

void Elector::install(const ViewChange& change, const wire::Membership* message) {
  if (!view_) last_active_ = environment_.now();
  const bool same_candidate = view_ && view_->view().candidate == change.view->candidate;
  view_ = change.indexed;
  silent_members_.clear();
  if (!view_->has(Feature::votes)) {
    for (const Member& member : view_->members()) {
      if (!has_feature(member, Feature::votes)) silent_members_.insert(member.id);
    }
  }
  quorum_.install(view_, message != nullptr ? &message->electorate() : nullptr);
  if (quorum_.electorate().empty()) {
    // An observer's electorate has no voters, so it must never replace that of another group.
    quorum_.adopt({*view_, {view_->voter_ids().empty() ? ViewId{} : view_->id(), true}});
  }

  request_stamp_ = 0;
  told_led_ = message != nullptr ? message->has_leader()
                                 : same_candidate && leader_status_.led && !change.merged;
  told_confirmed_ = false;
  std::erase_if(ballots_, [&](const auto& entry) { return !view_->contains(entry.first); });
  if (!is_candidate()) ballots_.clear();
  // Another subgroup may have had a leader with a later term, so a merge starts a new one.
  if (change.merged) leader_status_.term = 0;
  round_due_ = true;
  if (is_candidate() && !eligible_ && !view_->has(Feature::roles)) warn_of_earlier_release();
  decide();
  // The first request for votes is sent from the timer, so that it goes out after the view that it
  // names.
  timer_.start({});
}

void Elector::stop() {
  timer_.stop();
  vote_timer_.stop();
  view_.reset();
}

void Elector::set_state(const StateCurrent& state) {
  const bool lacked = view_ && lacks_state();
  state_ = state;
  if (!view_ || lacks_state() == lacked) return;
  is_candidate() ? timer_.start({}) : send_vote();
}

bool Elector::lacks_state() const {
  return !state_.current || (state_.view.number != 0 && state_.view != view_->id());
}

void Elector::set_profile(const Profile& profile) {
  const bool eligible = profile.eligible && !profile.observer;
  if (eligible == eligible_ && profile.resignations == resignations_) return;
  eligible_ = eligible;
  resignations_ = profile.resignations;
  if (!view_) return;
  if (is_candidate() && !eligible_ && !view_->has(Feature::roles)) warn_of_earlier_release();
  decide();
}

void Elector::warn_of_earlier_release() {
  environment_.log(LogLevel::warning,
                   "this view has no leader: with a member of an earlier release in it only the "
                   "coordinator can lead, and that is this member, which is not eligible");
}

/// After a resignation, this member waits for the view that answers it.
bool Elector::may_lead() const {
  const Member& shown = *view_->find(environment_.self().id);
  return eligible_ && shown.eligible() && resignations_of(shown) == resignations_;
}

/// A member that knows no roles takes any candidate with enough votes for the leader.
bool Elector::announces_lead() const {
  return leader_status_.led && (view_->has(Feature::roles) || !is_candidate() || may_lead());
}

void Elector::declare_missing_dead() {
  if (!view_) return;
  for (const MemberId voter : quorum_.missing()) quorum_.mark_ended(voter);
  send_vote();
  round_due_ = true;
  timer_.start({});
}

// Every member's part.

std::vector<MemberId> Elector::promise_vote() {
  const TimePoint now = environment_.now();
  std::erase_if(promises_, [&](const auto& promise) { return promise.second <= now; });
  // If this member was leading, that ended with the view that made another member the candidate.
  promises_.erase(view_->view().candidate);
  promises_.erase(environment_.self().id);
  std::vector<MemberId> earlier;
  earlier.reserve(promises_.size());
  for (const auto& [candidate, until] : promises_) earlier.push_back(candidate);
  promises_[view_->view().candidate] = now + lease_;
  return earlier;
}

void Elector::on_request(MemberId from, const wire::VoteRequest& request) {
  if (!view_ || decode(request.view()) != view_->id() || from != view_->view().candidate) return;
  if (request.stamp() < request_stamp_) return;
  request_stamp_ = request.stamp();
  request_version_ = Electorate::version_of(request.electorate());
  request_ended_.clear();
  for (const auto voter : request.electorate().ended()) request_ended_.insert(MemberId{voter});
  quorum_.learn(request.electorate());
  told_led_ = request.leading();
  told_confirmed_ = request.confirmed();
  const auto spread = static_cast<std::uint64_t>(voting_time().count());
  spread == 0 ? send_vote() : vote_timer_.start_within(Duration(environment_.random() % spread));
  decide();
}

Duration Elector::voting_time() const {
  if (!view_->large() || !StackEnvironment::of(environment_).wire().lossy) return {};
  return std::min<Duration>(vote_spacing * view_->size(), lease_ / retries_per_lease);
}

void Elector::send_vote() {
  if (request_stamp_ == 0) return;
  wire::Membership message;
  wire::Vote& vote = *message.mutable_vote();
  encode(view_->id(), *vote.mutable_view());
  vote.set_stamp(request_stamp_);
  vote.set_lease_ms(lease_ / milliseconds(1));
  quorum_.tell(*vote.mutable_electorate(), quorum_.electorate().version() > request_version_,
               request_ended_);
  for (const MemberId candidate : promise_vote()) vote.add_earlier(on_wire(candidate));
  vote.set_lacks_state(lacks_state());
  send_(view_->view().candidate, message);
}

void Elector::tick() {
  decide();
  timer_.start(lease_ / renewals_per_lease);
  if (!is_candidate() || !votes(environment_.self().id)) return;
  request_votes();
  const TimePoint now = environment_.now();
  if (leader_status_.led) timer_.start_within(voted_until_ - now);
  if (doubt_until_ > now) timer_.start_within(doubt_until_ - now);
}

/// Notices that this process was paused. Meanwhile the others may have gone on without it, or a
/// newcomer may have founded a group. It waits a moment before it leads again to find that out,
/// even if it needs no vote but its own.
void Elector::notice_stall() {
  const TimePoint now = environment_.now();
  if (now - std::exchange(last_active_, now) >= lease_) doubt_until_ = now + lease_ / 2;
}

void Elector::watch_missing_voters(bool quorate) {
  if (quorate || quorum_.is_fixed()) {
    short_of_quorum_since_.reset();
    shortage_logged_ = false;
    return;
  }
  const TimePoint now = environment_.now();
  if (!short_of_quorum_since_) short_of_quorum_since_ = now;
  if (now - *short_of_quorum_since_ < leases_before_shortage * lease_) return;
  quorum_.mark_replaced();
  const std::size_t missing = quorum_.missing().size();
  if (missing == 0 || std::exchange(shortage_logged_, true)) return;
  environment_.log(
      LogLevel::warning,
      fmt::format(
          "this view has no leader, as it lacks {} of the members that last "
          "had one, and they are not known to be dead; if they are, call declare_missing_dead",
          missing));
}

void Elector::decide() {
  notice_stall();
  LeaderChange next{.view = view_->id()};
  next.quorate = quorum_.quorate();
  watch_missing_voters(next.quorate);
  const MemberId candidate = view_->view().candidate;
  if (!votes(candidate)) {
    next.led = next.confirmed = next.quorate;
    if (next.quorate) quorum_.adopt({*view_, {view_->id(), true}});
  } else if (is_candidate()) {
    decide_as_candidate(next);
  } else {
    next.led = told_led_ && next.quorate;
    next.confirmed = told_confirmed_ && next.led;
  }
  const bool expected = quorum_.is_fixed() && next.quorate && !is_candidate();
  const bool willing = is_candidate() ? may_lead() : view_->candidate().eligible();
  if ((next.led || expected) && willing) next.leader = candidate;
  voted_until_ = next.until;
  if (!willing) std::tie(next.term, next.until) = std::pair(0, TimePoint{});
  if (std::exchange(leader_status_, next) != next) environment_.pass_up(builtin_signal(next));
}

// The candidate's part.

void Elector::decide_as_candidate(LeaderChange& next) {
  const TimePoint now = environment_.now();
  Ballot& own = ballots_[environment_.self().id];
  own = {view_->id().number, now, lease_, promise_vote(), {}, lacks_state(), false, own.until};
  count_ballots();
  next.until = std::min(lease_under(quorum_.electorate()), now + lease_);
  next.led = next.until > now && now >= doubt_until_;
  if (next.led) {
    next.term = leader_status_.term != 0 && leader_status_.until > now ? leader_status_.term
                                                                       : view_->id().number;
    next.confirmed =
        enough_ballots([&](const Ballot& one) { return one.view == view_->id().number; });
    if (next.confirmed) move_electorate();
    next.until = std::min(lease_under(quorum_.electorate()), now + lease_);
  } else {
    next.until = {};
  }
  round_due_ |= next.led != leader_status_.led || next.confirmed != leader_status_.confirmed;
}

void Elector::on_vote(MemberId from, const wire::Vote& vote) {
  if (!view_ || !is_candidate() || decode(vote.view()) != view_->id() || !view_->contains(from))
    return;
  const TimePoint asked{Duration(vote.stamp())};
  Ballot& ballot = ballots_[from];
  if (asked < ballot.asked || asked > environment_.now()) return;
  const Electorate::Version known = quorum_.electorate().version();
  quorum_.learn(vote.electorate());
  const Duration lease = milliseconds(std::clamp<std::uint64_t>(vote.lease_ms(), 10, INT32_MAX));
  ballot = {view_->id().number,
            asked,
            std::min(lease, lease_),
            {},
            Electorate::version_of(vote.electorate()),
            vote.lacks_state(),
            false,
            ballot.until};
  for (const auto candidate : vote.earlier()) ballot.earlier.push_back(MemberId{candidate});
  const bool learned = quorum_.electorate().version() != known;
  round_due_ |= learned;
  const bool steady = leader_status_.confirmed && known.settled && !learned;
  if (!steady) timer_.start_within(counting_delay * view_->size());
}

void Elector::count_ballots() {
  for (auto& [member, ballot] : ballots_) {
    // A member stops leading before it votes for another.
    const auto has_stopped = [&, view = ballot.view](MemberId earlier) {
      const auto found = ballots_.find(earlier);
      return quorum_.has_ended(earlier) || (found != ballots_.end() && found->second.view >= view);
    };
    const bool cast = ballot.view != 0;
    if (!cast || ballot.counted || !std::ranges::all_of(ballot.earlier, has_stopped)) continue;
    ballot.counted = true;
    ballot.until = ballot.asked + ballot.lease - ballot.lease / clock_drift_divisor;
  }
}

TimePoint Elector::lease_under(const Electorate& electorate) const {
  return quorum_.reached_until(electorate, [&](MemberId member) {
    if (!votes(member)) return TimePoint::max();
    const auto ballot = ballots_.find(member);
    return ballot != ballots_.end() ? ballot->second.until : TimePoint::min();
  });
}

bool Elector::enough_ballots(const std::function<bool(const Ballot&)>& test) const {
  return quorum_.reached([&](MemberId member) {
    const auto ballot = ballots_.find(member);
    return !votes(member) || (ballot != ballots_.end() && test(ballot->second));
  });
}

void Elector::move_electorate() {
  const Electorate::Version joint{view_->id(), false};
  const Electorate::Version version = quorum_.electorate().version();
  if (version != joint) {
    if (version.settled && quorum_.electorate().matches(*view_)) return;
    const bool own_step = before_own_step_ && before_own_step_->first == version;
    const Electorate before = own_step ? before_own_step_->second : quorum_.electorate();
    Electorate next = before.joined_with(*view_);
    // The change of voters waits for the new voters' votes, because it would otherwise end this
    // member's lead.
    if (lease_under(next) <= environment_.now()) return;
    before_own_step_.emplace(joint, before);
    quorum_.adopt(std::move(next));
    round_due_ = true;
  }
  ballots_[environment_.self().id].stored = joint;
  if (!enough_ballots([&](const Ballot& one) { return one.stored == joint && !one.lacks_state; })) {
    return;
  }
  quorum_.adopt({*view_, {view_->id(), true}});
  round_due_ = true;
}

/// Each round asks every member for its vote. Between rounds, only the members whose vote has not
/// been counted are asked again.
void Elector::request_votes() {
  const TimePoint now = environment_.now();
  Duration shortest = lease_;
  std::vector<MemberId> awaited;
  for (const Member& member : view_->members()) {
    if (member.id == environment_.self().id || !votes(member.id)) continue;
    const Ballot& ballot = ballots_[member.id];
    if (ballot.counted) shortest = std::min(shortest, ballot.lease);
    if (!ballot.counted || ballot.asked < round_began_) awaited.push_back(member.id);
  }
  const Duration interval = shortest / renewals_per_lease;
  const Duration retry = std::min(shortest / retries_per_lease, longest_vote_retry) + voting_time();
  if (std::exchange(round_due_, false) || now - round_began_ >= interval) {
    round_began_ = now;
    if (silent_members_.size() + 1 == view_->size()) return;
    awaited = {everyone};
    send_request(awaited);
  } else if (now - requested_at_ >= retry && !awaited.empty()) {
    send_request(awaited);
  }
  timer_.start_within((awaited.empty() ? round_began_ + interval : requested_at_ + retry) - now);
}

void Elector::send_request(const std::vector<MemberId>& addressees) {
  requested_at_ = environment_.now();
  const bool voters_known = std::ranges::all_of(ballots_, [&](const auto& entry) {
    return entry.first == environment_.self().id ||
           entry.second.stored == quorum_.electorate().version();
  });
  wire::Membership message;
  wire::VoteRequest& request = *message.mutable_vote_request();
  encode(view_->id(), *request.mutable_view());
  request.set_stamp(requested_at_.time_since_epoch().count());
  quorum_.tell(*request.mutable_electorate(), !voters_known);
  request.set_leading(announces_lead());
  request.set_confirmed(leader_status_.confirmed);
  for (const MemberId member : addressees) send_(member, message);
}

}  // namespace covey
