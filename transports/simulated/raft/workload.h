#pragma once

#include "simulated/raft/cluster.h"

namespace covey::sim {

/// Random operations of every kind, and the checks that their callers could make themselves. It
/// reports to its cluster.
class RaftWorkload {
 public:
  /// Gives the cluster's processes a state machine, so make it before starting any.
  explicit RaftWorkload(RaftCluster& cluster);

  /// Starts one operation at the process.
  void start_any(RaftProcess& process);
  /// Makes the process ask for the lock.
  void lock(RaftProcess& process);
  /// The process that was last given the lock, or null.
  const RaftProcess* holder() const { return holding_.process; }
  /// Keeps a watch running at the process.
  void watch(RaftProcess& process, std::uint64_t revision = 0, std::int64_t seen = 0);
  /// Call it before a process leaves, which gives its locks up.
  void give_up_locks(const RaftProcess& process);
  /// For the end: each running process must get the lock, and each watch must catch up.
  void demand_progress(Duration limit);

 private:
  class Machine;
  /// A number that only rises, by one with each write that takes effect.
  struct Rising {
    std::int64_t least = 0;  ///< It has been seen at this.
    std::int64_t most = 0;  ///< The writes that have begun, less those known to have had no effect.
    std::set<std::int64_t> results;
  };
  struct Holding {
    const RaftProcess* process = nullptr;
    raft::Claims::Handle handle = 0;
    std::uint64_t token = 0;
    TimePoint until;  ///< In true time.
  };
  using Check = std::function<void(const raft::wire::Outcome&)>;

  void submit(RaftProcess& process, raft::wire::Operation operation, Check check);
  void check_rise(Rising& number, std::int64_t least_before, bool took_effect, std::int64_t result);
  void check_reading(Rising& number, std::int64_t least_before, std::int64_t result);
  void add(RaftProcess& process);
  void count(RaftProcess& process);
  void swap(RaftProcess& process);
  void get(RaftProcess& process);
  void execute(RaftProcess& process);
  void query(RaftProcess& process);
  void take_report(RaftProcess& process, raft::Claims::Handle handle,
                   const raft::ClaimReport& report);
  void note_applied(std::size_t place, const std::string& command);

  RaftCluster& cluster_;
  Timeline& dice_ = cluster_.timeline();
  Rising counter_;
  Rising key_;
  Rising commands_;
  std::vector<std::string> applied_;
  std::map<const RaftProcess*, std::uint64_t> client_numbers_;
  std::map<std::uint64_t, std::uint64_t> last_applied_;  ///< For each client.
  std::set<std::string> never_applied_;
  std::uint64_t last_number_ = 0;
  Holding holding_;
  std::set<const RaftProcess*> have_held_;
  std::map<const RaftProcess*, std::int64_t> watched_;
};

}  // namespace covey::sim
