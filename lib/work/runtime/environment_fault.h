#pragma once

#include "covey/clock.h"
#include "covey/error.h"

namespace covey::runtime {

/// This node could not begin a step or a job, because it lacks descriptors, memory, processes or
/// the program. Nothing of the work has run, so it uses up no attempt: the node waits and says why.
class EnvironmentFault : public Error {
 public:
  using Error::Error;

  Duration pause{};  ///< The least time to wait before the next try.
};

/// The fault concerns one program only, so other commands may still run.
class MissingProgram : public EnvironmentFault {
 public:
  using EnvironmentFault::EnvironmentFault;
};

/// An HTTP handler cannot be reached, or takes no work just now. Its steps wait as those of a
/// missing program do.
class HandlerDown : public MissingProgram {
 public:
  HandlerDown(const std::string& what, Duration retry_after) : MissingProgram(what) {
    pause = retry_after;
  }
};

/// The handler itself has said so, and may mean only this step or job.
class HandlerBusy : public HandlerDown {
 public:
  using HandlerDown::HandlerDown;
};

}  // namespace covey::runtime
