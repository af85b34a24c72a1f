#pragma once

#include "covey/intake.h"
#include "node/submitter.h"

namespace covey::node {

/// An operator's calls on the cluster's intakes and schedules. They run on the caller's thread.
class IntakeControl {
 public:
  IntakeControl(EventLoop& loop, store::Store& store, Submitter& submitter)
      : loop_(loop), store_(store), submitter_(submitter) {}

  Intakes& intakes() { return intakes_; }
  Schedules& schedules() { return schedules_; }
  /// Adds the troubles of all nodes that the status lists.
  void add_warnings(ClusterStatus& status) const;

 private:
  struct Snapshot {
    store::ClusterSettings settings;
    std::set<std::string> running;
  };

  struct AllIntakes final : Intakes {
    explicit AllIntakes(IntakeControl& owner) : control(owner) {}
    std::vector<IntakeStatus> status(Reading reading) const override;

    IntakeControl& control;
  };

  struct AllSchedules final : Schedules {
    explicit AllSchedules(IntakeControl& owner) : control(owner) {}
    std::vector<ScheduleStatus> status(Reading reading) const override;
    InstanceId run(const std::string& id) override;

    IntakeControl& control;
  };

  Snapshot snapshot(Reading reading) const;

  EventLoop& loop_;
  store::Store& store_;
  Submitter& submitter_;
  AllIntakes intakes_{*this};
  AllSchedules schedules_{*this};
};

}  // namespace covey::node
