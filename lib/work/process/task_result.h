#pragma once

#include "process/interpreter.h"
#include "process/task.h"

namespace covey::process {

/// What a task has gathered while it ran.
struct TaskResult {
  Position position;
  Bytes document;  ///< For a list of steps.
  store::Attributes attributes;
  std::vector<store::Event> events;
  store::Effects effects;
  bool yields = false;       ///< Other instances are to have the thread first.
  bool took_signal = false;  ///< For a list of steps.
  store::WallTime now = 0;
};

/// The change that records a finished task. Also sets `task.next`. `data` is null for a list of
/// steps.
store::Change change_for(Task& task, Interpreter& interpreter, InstanceData* data,
                         TaskResult&& result);

/// For an instance whose saved state cannot be read, or whose new one cannot be saved.
store::Change halt_unchanged(const store::Instance& running, const std::string& node,
                             const std::string& cause);

}  // namespace covey::process
