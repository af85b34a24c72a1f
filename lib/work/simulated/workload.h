#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "scheduler/recovery/control.h"
#include "simulated_work/cluster.h"

namespace covey::sim {

/// What users and operators do in a run: they define and edit processes, define an agent, submit
/// instances, trigger passes, and pause, terminate, restart and resume. The seed chooses all of it.
class Workload {
 public:
  static constexpr const char* agent = "orders";

  /// Sets the cluster's settings, processes and agent, so make it before any node.
  Workload(Cluster& cluster, bool shared_store);

  /// Does one thing through a node that can be reached, if there is one.
  void act();
  /// Resumes every instance that waits for an operator, and returns whether there was none.
  bool resume_all();
  /// Returns false if the node's store could not be reached.
  bool trigger(Node& node);

  /// The keys that getJobs gives, in order.
  std::vector<std::string> job_keys;
  /// The keys of the jobs that fail at every attempt.
  std::set<std::string> bad_jobs;
  /// When each ticket was asked for.
  std::map<std::int64_t, TimePoint> tickets;
  /// The instances whose latest order from an operator was to terminate.
  std::set<InstanceId> terminated;

 private:
  void define_process(const std::string& name, store::Recovery recovery);
  void edit_process(Node& node);
  void define_agent();
  void submit(Node& node);
  void pause(Node& node);
  store::WallTime wall_time() const;
  void control(Node& node, InstanceId id, scheduler::Action action);

  Cluster& cluster_;
  Timeline& time_;
  std::vector<InstanceId> submitted_;
};

}  // namespace covey::sim
