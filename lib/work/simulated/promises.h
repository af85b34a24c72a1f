#pragma once

#include <string>

#include "simulated_work/faults.h"
#include "simulated_work/placement.h"
#include "simulated_work/turns.h"
#include "simulated_work/workload.h"

namespace covey::sim {

/// Checks what the work layer promises its users. The checks use only what the simulation saw and
/// what the stores hold, and never ask the code under test.
class WorkPromises {
 public:
  /// Starts to watch the shared store's writes.
  WorkPromises(Cluster& cluster, const Workload& workload, const WorkPlacement& placement,
               WorkTurns& turns);

  /// What has not yet come to rest, or empty.
  std::string unsettled();
  /// Call it once all has come to rest. `faults` is null for a run that had none.
  void check_end(const WorkFaults* faults);
  /// Records a broken promise, unless there is one already.
  void fail(const std::string& text);
  const std::string& failure() const { return failure_; }

 private:
  void check_commit(const store::Transaction& transaction, const store::Outcomes& outcomes);
  void check_agent_write(const store::AgentRow& before, store::AgentTables& tables);
  void check_pass(TimePoint asked, const std::vector<store::LetterRow>& letters);
  void check_instance(InstanceId id, const WorkFaults* faults);
  void check_places(InstanceId id, const Record& record, const WorkFaults* faults);
  void check_result(store::Store& store, const store::Instance& row);
  void check_starts(const store::Instance& row, const std::vector<store::Event>& history);

  Cluster& cluster_;
  const Workload& workload_;
  const WorkPlacement& placement_;
  WorkTurns& turns_;
  std::string failure_;
};

}  // namespace covey::sim
