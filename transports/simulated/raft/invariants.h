#pragma once

#include <map>
#include <set>
#include <vector>

#include "simulated/raft/process.h"

namespace covey::sim {

/// Raft's own rules, checked against the replicas' memory and disks. Each throws `Failure`.
class RaftInvariants {
 public:
  using Disks = std::function<std::vector<SimulatedDisk>()>;

  /// `synced_disks` gives what a loss of power would leave of each log.
  explicit RaftInvariants(Disks synced_disks) : synced_disks_(std::move(synced_disks)) {}

  void check(const std::vector<const RaftProcess*>& replicas);
  /// The log has been destroyed, so nothing more is demanded of it.
  void excuse(raft::LogId log) { lost_.insert(log); }
  bool is_lost(raft::LogId log) const { return lost_.contains(log); }
  /// An operator has recovered a log, which starts another history.
  void begin_new_history() { cluster_ = 0; }
  /// Checks only the first cluster that has had a leader.
  void allow_several_clusters() { ignores_others_ = true; }
  /// These rise with each event that a fault may be aimed at.
  std::uint64_t terms() const { return latest_term_; }
  std::uint64_t leaders() const { return leaders_.size(); }
  std::uint64_t commits() const { return last_committed_; }

 private:
  struct Committed {
    raft::Term term;
    std::uint64_t digest;
    raft::Term known_in;  ///< A term in which it was known to be committed.
  };
  struct Seen {
    raft::Index commit = 0;
    raft::Index last = 0;
    raft::Term last_term = 0;
    bool leading = false;

    bool operator==(const Seen&) const = default;
  };
  using Logs = std::map<raft::LogId, raft::wire::LogHead>;

  void check_leader(const RaftProcess& leader);
  void check_commits(const RaftProcess& replica, raft::Index checked);
  void check_durable(const RaftProcess& leader);
  void check_electable(const std::vector<const RaftProcess*>& replicas) const;
  bool has(const raft::Log& log, raft::Index index) const;
  Logs read_disks();

  const Disks synced_disks_;
  std::map<const RaftProcess*, Seen> seen_;
  std::map<raft::Term, raft::LogId> leaders_;
  std::map<std::pair<raft::LogId, raft::Term>, raft::LogId> votes_;  ///< As seen on the disks.
  std::map<raft::Index, Committed> committed_;
  raft::Index last_committed_ = 0;
  raft::Term latest_term_ = 0;
  raft::ClusterId cluster_ = 0;
  bool ignores_others_ = false;
  std::set<raft::LogId> lost_;
};

}  // namespace covey::sim
