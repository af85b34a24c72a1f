#pragma once

#include "process/task.h"

namespace covey::process {

/// The change that records a finished task. It leaves the instance completed, halted, or waiting:
/// for its next step, for a retry, for its on-fault step, or for a node that can begin it. Takes
/// the task's events.
store::Change change_for(Task& task, store::WallTime now);

}  // namespace covey::process
