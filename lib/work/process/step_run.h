#pragma once

#include <memory>
#include <optional>
#include <string>

#include "process/interpreter.h"
#include "process/services/call.h"
#include "process/task.h"

namespace covey::process {

/// For a list of steps: the signal with this key, if the store has given it to the instance.
std::optional<Bytes> attached_signal(const Task& task, const std::string& key);

/// One call of one step's service. Only `call` may run beside other branches' steps.
class StepRun {
 public:
  /// Takes the step's input: `document` for a list of steps, and otherwise its message from `data`.
  /// `finish` changes the instance's `attributes` as the step has.
  StepRun(const Task& task, const Interpreter& interpreter, Branch branch, StepContext context,
          InstanceData* data, store::Attributes& attributes);

  void call(const runtime::WorkerHost& host);
  /// Takes the result into the document or the process data, and tells the interpreter. Returns the
  /// line for the history, unless the step has not begun.
  std::optional<store::Event> finish(Interpreter& interpreter, store::WallTime now);

  std::optional<Obstacle> obstacle;
  std::optional<Failure> failure;
  Bytes document;  ///< For a list of steps, its input and then its result.
  store::Effects effects;
  bool must_save = false;  ///< The instance cannot go on before a commit.
  bool has_taken_signal = false;

 private:
  template <typename Work>
  void catch_failure(const Work& work);
  void fail(const std::string& code, const std::string& text, std::string detail, bool final);
  void call_service();
  /// Returns whether the signal has come. If not, it sets `wait_`, or fails at the deadline.
  bool await_signal();
  void take_attributes();
  void take_result(Interpreter& interpreter);

  const Task& task_;
  const Branch branch_;
  const ProcessDefinition& process_;
  const StepDefinition& step_;
  StepContext context_;
  std::unique_ptr<Call> call_;  ///< Null for a list of steps.
  store::Event event_;
  store::Attributes& attributes_;
  const store::Attributes attributes_before_;
  store::Attributes own_attributes_;
  std::optional<Bytes> signal_;
  std::optional<Wait> wait_;  ///< For an `await` step whose signal has not come.
  store::WallTime now_ = 0;
};

}  // namespace covey::process
