#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "process/task.h"
#include "process/versions.h"
#include "scheduler/settings.h"

namespace covey::scheduler {

/// Tracks what keeps this node from beginning steps: a missing program, or a shortage of
/// descriptors, memory or processes. Instances wait meanwhile, or go to other nodes.
class Obstacles {
 public:
  /// `changed` is called whenever `missing_programs` has changed.
  Obstacles(Host& host, runtime::Action changed) : host_(host), changed_(std::move(changed)) {}

  void tick();
  /// Looks for these programs at once. It then looks for the missing ones every second.
  void watch(std::set<std::string> programs);
  /// Takes the reason for which a step could not begin.
  void report(const process::Obstacle& obstacle);

  /// Whether the programs of the last `watch` have been looked for.
  bool checked() const { return unchecked_.empty() && !checking_; }
  const process::Versions::MissingPrograms& missing_programs() const { return missing_; }
  /// What the node has been short of in the last seconds, or empty.
  const std::string& shortage() const { return shortage_; }
  /// No step should begin just now, because one has just failed to.
  bool resting() const { return host_.now() < rest_until_; }

 private:
  void check();
  void set_missing(const std::string& program, const std::string& cause);

  Host& host_;
  const runtime::Action changed_;
  std::set<std::string> unchecked_;
  process::Versions::MissingPrograms missing_;
  /// By program: the cause that was last logged, and when it is looked for again.
  std::map<std::string, std::string> logged_;
  std::map<std::string, TimePoint> next_check_;
  bool checking_ = false;
  std::string shortage_;
  TimePoint shortage_until_;
  TimePoint rest_until_;
};

}  // namespace covey::scheduler
