#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// Plain values that describe a process to those who draw it or steer it.
namespace covey {

/// One version of a process. An instance begins at the first activity.
struct ProcessGraph {
  struct Edge {
    int to = 0;  ///< An index among the activities. Their number stands for the end.
    /// `next`, `case`, `branch`, or `fault`. A fault's edge leaves the first activity that its
    /// handler covers.
    std::string kind;
    std::string label;  ///< The rule of a case, or the code of a fault.
  };
  struct Activity {
    /// `step`, `assign`, `choice`, `jump`, `all`, `merge`, or `fault step` for the `onFault` of a
    /// list of steps.
    std::string kind;
    std::string title;  ///< Its name in an instance's history.
    std::string step;   ///< The step or participant that it calls, if any.
    int line = 0;       ///< In its BPML file, or zero.
    std::vector<Edge> edges;
  };

  std::string process;
  std::int64_t version = 0;
  std::vector<Activity> activities;
  /// In the graph of an instance: where it is, or where each of its unfinished branches is.
  std::vector<int> places;
};

/// What the whole cluster gives to a process's new instances, in place of what its version says.
struct ProcessOverride {
  std::optional<int> queue;
  std::optional<int> weight;

  bool operator==(const ProcessOverride&) const = default;
};

}  // namespace covey
