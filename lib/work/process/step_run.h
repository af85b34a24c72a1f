#pragma once

#include <memory>
#include <optional>
#include <string>

#include "process/interpreter.h"
#include "process/services/call.h"
#include "process/task.h"

namespace covey::process {

/// One call of one step's service. Only `call` may run beside other branches' steps.
class StepRun {
 public:
  /// Takes the step's input: `document` for a list of steps, and otherwise its message from `data`.
  StepRun(const Task& task, const Interpreter& interpreter, Branch branch, StepContext context,
          InstanceData* data);

  void call(const runtime::WorkerHost& host);
  /// Takes the result into the document or the process data, and tells the interpreter. Returns the
  /// line for the history, unless the step has not begun.
  std::optional<store::Event> finish(Interpreter& interpreter, store::WallTime now);

  std::optional<Obstacle> obstacle;
  std::optional<Failure> failure;
  Bytes document;  ///< For a list of steps, its input and then its result.
  store::Effects effects;
  bool must_save = false;  ///< The instance cannot go on before a commit.

 private:
  template <typename Work>
  void catch_failure(const Work& work);
  void fail(const std::string& code, const std::string& text, std::string detail, bool final);
  void take_result(Interpreter& interpreter);

  const Branch branch_;
  const ProcessDefinition& process_;
  const StepDefinition& step_;
  StepContext context_;
  std::unique_ptr<Call> call_;  ///< Null for a list of steps.
  store::Event event_;
};

}  // namespace covey::process
