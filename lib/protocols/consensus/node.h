#pragma once

#include <optional>
#include <set>

#include "consensus/replicator.h"

namespace covey::raft {

/// One replica's part in Raft: terms, elections, and following a leader. While it leads, a
/// `Replicator` does the leader's part.
///
/// node.cpp has the terms and the follower; node_election.cpp has pre-votes and votes.
class Node {
 public:
  explicit Node(const Context& context);

  Term term() const { return storage_.state().term(); }
  /// How much of the log this replica knows to be committed.
  Index commit() const { return commit_; }
  /// Zero if none is known.
  LogId leader() const { return leader_; }
  /// Null unless this replica leads.
  Replicator* replicator() { return replicator_ ? &*replicator_ : nullptr; }
  bool leading() const { return replicator_.has_value(); }
  /// Whether an entry of the present term is committed, and so everything from earlier terms.
  bool is_current() const { return log_.term_at(commit_) == term(); }

  /// Takes a message from a replica of the same cluster.
  void receive(const Replica& from, wire::Message& message);
  /// Call it every heartbeat interval.
  void tick();
  /// Call it after each view, and after the first start. If there is no leader in the view, the
  /// voters stand for election without waiting for a silence.
  void check_leader();

 private:
  enum class Role { follower, trial_candidate, candidate, leader };

  void enter_term(Term term);
  void follow(LogId leader);
  void hear_leader(const Replica& from, wire::Message& message);
  void take_heartbeat(MemberId from, const wire::Heartbeat& heartbeat);
  void take_entries(MemberId from, wire::Append& append);
  Index first_doubtful(Index conflict) const;
  void take_part(MemberId from, wire::SnapshotPart& part);
  void confirm(MemberId to, Index index);
  void commit_to(Index index);

  bool may_stand() const;
  void await_leader();
  void stand_on_trial();
  void stand();
  void ask_for_votes();
  void answer_vote(const Replica& from, const wire::Vote& vote);
  bool grants_trial_vote(const Replica& from, bool longer_log);
  void count_vote(LogId from, bool trial);
  void lead();

  const Context& context_;
  Storage& storage_ = context_.storage;
  const Log& log_ = storage_.log();
  Role role_ = Role::follower;
  LogId leader_ = 0;
  Index commit_ = log_.snapshot()->info.index();
  /// Until then this replica backs a leader or a candidate, and grants no pre-vote.
  TimePoint loyal_until_;
  std::set<LogId> votes_;
  int failed_elections_ = 0;
  Timer election_timer_{context_.environment, [this] { stand_on_trial(); }};
  std::optional<Replicator> replicator_;
  /// The part of the leader's snapshot that has arrived.
  Index arriving_index_ = 0;
  std::string arriving_;
};

}  // namespace covey::raft
