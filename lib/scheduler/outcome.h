#pragma once

#include "scheduler/turn.h"

namespace covey::scheduler {

/// The change that records a finished task. It leaves the instance completed, halted, or waiting:
/// for its next step, for a retry, or for its on-fault step. Takes the task's events.
store::Change conclude(Task& task, store::WallTime now);

}  // namespace covey::scheduler
