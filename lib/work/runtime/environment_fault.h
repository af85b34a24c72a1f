#pragma once

#include "covey/error.h"

namespace covey::runtime {

/// This node could not begin a step or a job, because it lacks descriptors, memory, processes or
/// the program. Nothing of the work has run, so it uses up no attempt: the node waits and says why.
class EnvironmentFault : public Error {
 public:
  using Error::Error;
};

}  // namespace covey::runtime
