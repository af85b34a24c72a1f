#pragma once

#include "covey/error.h"

namespace covey::runtime {

/// This node could not begin a step or a job, because it lacks descriptors, memory, processes or
/// the program. Nothing of the work has run, so it uses up no attempt: the node waits and says why.
class EnvironmentFault : public Error {
 public:
  using Error::Error;
};

/// The fault concerns one program only, so other commands may still run.
class MissingProgram : public EnvironmentFault {
 public:
  using EnvironmentFault::EnvironmentFault;
};

}  // namespace covey::runtime
