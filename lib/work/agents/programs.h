#pragma once

#include <map>
#include <set>
#include <string>

#include "runtime/calls.h"

namespace covey::agents {

/// Finds out which programs of its agents' commands a node cannot run, so that it takes none of
/// their jobs, and says why before the first one fails to start.
class Programs {
 public:
  explicit Programs(runtime::StoreCallQueue& queue) : host_(queue.host()), calls_(queue, {}) {}

  /// Has the program looked for once, and then every second while it is missing.
  void check(const std::string& program) { unchecked_.insert(program); }
  void advance();
  /// Returns why the program cannot be run, or an empty text.
  std::string fault(const std::string& program) const;

 private:
  runtime::Host& host_;
  runtime::Calls calls_;
  std::set<std::string> unchecked_;
  std::map<std::string, std::string> faults_;
  TimePoint next_check_;
};

}  // namespace covey::agents
