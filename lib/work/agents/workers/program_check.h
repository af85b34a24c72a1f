#pragma once

#include <string>

#include "agents/context.h"

namespace covey::agents {

/// Finds out whether this node can run the program of an agent's command, so that it takes no jobs
/// and says why before the first one fails to start.
class ProgramCheck {
 public:
  explicit ProgramCheck(Context& context) : context_(context) {}

  /// Looks for the program at first, and then every second while it is missing.
  void advance();
  /// Looks once more, as after a job that could not be started.
  void repeat() { due_ = true; }
  /// Why the program cannot be run, or empty.
  const std::string& fault() const { return fault_; }

 private:
  Context& context_;
  runtime::Calls calls_ = context_.calls();
  bool due_ = true;
  TimePoint next_;
  std::string fault_;
};

}  // namespace covey::agents
