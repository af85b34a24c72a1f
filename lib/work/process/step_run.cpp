#include "process/step_run.h"

#include <fmt/core.h>

#include "process/mapping.h"
#include "process/services/types.h"
#include "runtime/command.h"
#include "runtime/environment_fault.h"

namespace covey::process {

StepRun::StepRun(const Task& task, const Interpreter& interpreter, Branch branch,
                 StepContext context, InstanceData* data)
    : document(context.document),
      branch_(std::move(branch)),
      process_(interpreter.process_of(branch_)),
      step_(interpreter.step_of(branch_)),
      context_(std::move(context)),
      event_{.step = step_.title(), .outcome = "ok"} {
  const Position& at = *branch_.position;
  context_.step = step_.name;
  context_.attempt += at.failures;
  context_.position = at.step;
  context_.visit = at.visit;
  if (at.in_fault) context_.error = interpreter.error();
  if (data == nullptr) return;
  BranchData& own = data->branch(branch_.path);
  const Activity& activity = process_.flow->activity(at.step);
  call_ = std::make_unique<Call>(Call{task, process_, activity, step_, context_, own, at.wait});
  call_->is_handled = interpreter.is_handled(branch_, std::nullopt);
  if (!at.wait.key.empty()) call_->signal = data->take_signal(at.wait.key);
  if (at.wait.stage > 0 || (step_.built_in != nullptr && !step_.built_in->takes_message)) return;
  catch_failure([&] { call_->request = request_of(*process_.flow, activity, own); });
}

void StepRun::fail(const std::string& code, const std::string& text, std::string detail,
                   bool final) {
  const std::string kept = text.substr(0, runtime::kept_error_bytes);
  const std::string place =
      call_ ? process_.describe(branch_.position->step) : "step " + step_.name;
  failure = {code.substr(0, runtime::kept_error_bytes), fmt::format("{}: {}", place, kept), final};
  event_.outcome = "failed";
  if (detail.empty()) detail = kept;
  if (call_) call_->data.set_status_report(detail);
  event_.detail = std::move(detail);
}

template <typename Work>
void StepRun::catch_failure(const Work& work) {
  const auto with_report = [&](const Fault& fault, bool final) {
    const std::string report = fault.report.substr(0, runtime::kept_error_bytes);
    fail(fault.what(), fault.what(), fault.report, final);
    if (!report.empty()) event_.detail = fmt::format("{}\n{}", fault.what(), report);
  };
  try {
    work();
  } catch (const runtime::MissingProgram& fault) {
    obstacle = Obstacle{fault.what(), step_.program, fault.pause};
  } catch (const runtime::EnvironmentFault& fault) {
    obstacle = Obstacle{fault.what()};
  } catch (const runtime::CommandFailure& error) {
    fail(error.code.empty() ? error.what() : error.code, error.what(), error.detail,
         dynamic_cast<const runtime::FinalFailure*>(&error) != nullptr);
  } catch (const PassingFault& fault) {
    with_report(fault, false);
  } catch (const Fault& fault) {
    with_report(fault, true);
  } catch (const PermanentFailure& error) {
    fail(error.what(), error.what(), {}, true);
  } catch (const std::exception& error) {
    fail(error.what(), error.what(), {}, false);
  } catch (...) {
    constexpr const char* cause = "it threw something other than a std::exception";
    fail(cause, cause, {}, false);
  }
}

void StepRun::call(const runtime::WorkerHost& host) {
  if (failure) return;
  const TimePoint began = host.now();
  if (step_.timeout > Duration::zero()) context_.deadline = began + step_.timeout;
  catch_failure([&] {
    if (!call_) {
      document = step_.service(context_);
    } else {
      step_.built_in != nullptr ? step_.built_in->run(*call_) : call_bound_step(*call_);
    }
  });
  const TimePoint ended = host.now();
  event_.microseconds = (ended - began) / std::chrono::microseconds(1);
  if (obstacle) return;
  if (ended >= context_.deadline) {
    fail("timed out",
         fmt::format("timed out after {} ms", step_.timeout / std::chrono::milliseconds(1)),
         failure ? event_.detail : "", false);
    event_.outcome = "timed out";
  } else if (document.size() > store::max_document_bytes) {
    const std::string cause =
        fmt::format("its result is over the limit of {} MB", store::max_document_bytes >> 20);
    fail(cause, cause, {}, false);
  }
}

void StepRun::take_result(Interpreter& interpreter) {
  if (!call_) return interpreter.succeed(branch_);
  Call& done = *call_;
  if (done.status_report) done.data.set_status_report(*done.status_report);
  if (done.inline_process != nullptr) return interpreter.enter(branch_, *done.inline_process);
  if (done.replies) take_reply(*process_.flow, done.activity, std::move(done.reply), done.data);
  if (!done.next_primary.empty()) {
    const xml::Element data = done.data.process_data();
    data.set(xml::primary_document).set_attribute(xml::document_attribute, done.next_primary);
  }
  effects = std::move(done.effects);
  must_save = done.wait || !effects.signals.empty();
  event_.detail = std::move(done.remark);
  if (!done.wait) return interpreter.succeed(branch_);
  event_.outcome = done.wait->holds() ? "waiting" : "";
  if (event_.detail.empty()) event_.detail = done.wait->reason;
  interpreter.wait(branch_, std::move(*done.wait));
}

std::optional<store::Event> StepRun::finish(Interpreter& interpreter, store::WallTime now) {
  if (obstacle) return std::nullopt;
  const bool was_waiting_so = branch_.position->wait.stage == 0 && call_ && call_->wait &&
                              call_->wait->reason == branch_.position->wait.reason;
  const bool has_signal_taken = !failure && call_ && call_->signal;
  if (!failure) catch_failure([&] { take_result(interpreter); });
  if (failure && call_ && call_->undo) call_->undo();
  if (failure) interpreter.fail(branch_, *failure, now);
  if (failure && has_signal_taken && interpreter.halt()) {
    // The `input` has failed. After a resume it gets the same message, or the same child's reply.
    branch_.position->wait = call_->waited;
    call_->data.instance.put_signal_back(call_->waited.key, *call_->signal);
  }
  if (call_ && call_->takes_only_copy && (!failure || has_signal_taken))
    interpreter.forbid_restart();
  if (event_.outcome.empty() || (!failure && was_waiting_so)) return std::nullopt;
  return std::move(event_);
}

}  // namespace covey::process
