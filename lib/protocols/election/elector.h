#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "protocols/election/quorum.h"
#include "stack/signals.h"
#include "stack/timer.h"

namespace covey {

namespace wire {
class Membership;
class Vote;
class VoteRequest;
}  // namespace wire

/// Decides whether the view's candidate leads, and signals each `LeaderChange` up.
///
/// The candidate asks its view for votes, again and again. A vote lasts for one lease, counted
/// from when the candidate asked, and the candidate leads while it holds enough of them. A
/// member that gets a new candidate names the earlier ones for which its vote still runs, and the
/// new one does not count that vote until they are known to have stopped leading. So two never lead
/// at once.
///
/// Observers answer like the others, which keeps them informed of the electorate, but are never in
/// it. A candidate that may not lead collects the votes all the same, and only takes no term.
///
/// A member without `Feature::votes` counts as voting for as long as it is in the view.
class Elector {
 public:
  using Send = std::function<void(MemberId to, const wire::Membership&)>;

  Elector(Environment& environment, Duration lease, Send send);

  void set_quorum(std::size_t size) { quorum_.set_size(size); }
  /// Adds what members need to know of the election to the message that spreads the view.
  void describe(wire::Membership& view_message) const;
  /// `message` brought the view. It is null if this member made it.
  void install(const ViewChange& change, const wire::Membership* message);
  void on_request(MemberId from, const wire::VoteRequest& request);
  void on_vote(MemberId from, const wire::Vote& vote);
  /// A member without the group's state holds back a new electorate, so that no majority of the
  /// new voters can be made up of members that lack what the old ones agreed on.
  void set_state(const StateCurrent& state);
  /// A member that resigns or becomes ineligible stops leading at once, before any view shows that.
  void set_profile(const Profile& profile);
  void declare_missing_dead();
  void stop();

 private:
  /// A member's latest vote, as the candidate holds it.
  struct Ballot {
    std::uint64_t view = 0;
    TimePoint asked;
    Duration lease{};
    std::vector<MemberId> earlier;
    Electorate::Version stored;
    bool lacks_state = false;
    bool counted = false;
    /// When the latest vote that was counted expires.
    TimePoint until = TimePoint::min();
  };

  bool is_candidate() const { return view_->view().candidate == environment_.self().id; }
  bool may_lead() const;
  bool lacks_state() const;
  /// Whether to tell the others that the candidate has enough votes.
  bool announces_lead() const;
  bool votes(MemberId member) const { return !silent_members_.contains(member); }
  /// Promises this member's vote to the candidate. Returns the earlier candidates for which its
  /// vote has not expired yet.
  std::vector<MemberId> promise_vote();
  void send_vote();
  Duration voting_time() const;

  void warn_of_earlier_release();
  void tick();
  void notice_stall();
  void watch_missing_voters(bool quorate);
  void request_votes();
  void send_request(const std::vector<MemberId>& addressees);
  void count_ballots();
  TimePoint lease_under(const Electorate& electorate) const;
  bool enough_ballots(const std::function<bool(const Ballot&)>& test) const;
  void move_electorate();
  void decide();
  void decide_as_candidate(LeaderChange& next);

  Environment& environment_;
  const Duration lease_;
  const Send send_;
  Quorum quorum_;
  std::shared_ptr<const IndexedView> view_;
  /// The members of the view that cast no votes, because their release has none.
  std::set<MemberId> silent_members_;
  LeaderChange leader_status_;
  bool eligible_ = true;
  std::uint64_t resignations_ = 0;
  StateCurrent state_;
  TimePoint last_active_;
  TimePoint doubt_until_;
  std::optional<TimePoint> short_of_quorum_since_;
  bool shortage_logged_ = false;

  // As a voter.
  std::map<MemberId, TimePoint> promises_;  ///< Until when each candidate may count its vote.
  /// The stamp of the last request for votes in this view, or zero if there was none.
  std::uint64_t request_stamp_ = 0;
  Electorate::Version request_version_;
  std::set<MemberId> request_ended_;
  bool told_led_ = false;
  bool told_confirmed_ = false;

  // As the candidate.
  std::map<MemberId, Ballot> ballots_;
  TimePoint voted_until_;  ///< When it ceases to have enough votes.
  TimePoint round_began_;
  TimePoint requested_at_;
  /// Something has changed that the voters must hear of, so the next round starts early.
  bool round_due_ = false;
  /// The electorate as it was before this member began a change that is still unfinished. No other
  /// member finishes that change.
  std::optional<std::pair<Electorate::Version, Electorate>> before_own_step_;

  Timer timer_{environment_, [this] { tick(); }};
  Timer vote_timer_{environment_, [this] { send_vote(); }};
};

}  // namespace covey
