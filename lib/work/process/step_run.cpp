#include "process/step_run.h"

#include <fmt/core.h>

#include "process/mapping.h"
#include "process/services/types.h"
#include "process/signal_keys.h"
#include "runtime/command.h"
#include "runtime/environment_fault.h"
#include "store/attributes.h"

namespace covey::process {

std::optional<Bytes> attached_signal(const Task& task, const std::string& key) {
  const std::vector<store::Attachment> all = store::links_of(*task.row).attachments;
  const auto found =
      std::ranges::find(all, store::signal_attachment(key), &store::Attachment::name);
  if (found == all.end()) return std::nullopt;
  return task.attachments.at(found - all.begin());
}

StepRun::StepRun(const Task& task, const Interpreter& interpreter, Branch branch,
                 StepContext context, InstanceData* data, store::Attributes& attributes)
    : document(context.document),
      task_(task),
      branch_(std::move(branch)),
      process_(interpreter.process_of(branch_)),
      step_(interpreter.step_of(branch_)),
      context_(std::move(context)),
      event_{.step = step_.title(), .outcome = "ok"},
      attributes_(attributes),
      attributes_before_(attributes),
      own_attributes_(attributes) {
  const Position& at = *branch_.position;
  context_.step = step_.name;
  context_.attempt += at.failures;
  context_.position = at.step;
  context_.visit = at.visit;
  if (at.in_fault) context_.error = interpreter.error();
  context_.attributes = &own_attributes_;
  if (!at.wait.key.empty())
    signal_ = data != nullptr ? data->take_signal(at.wait.key) : attached_signal(task, at.wait.key);
  if (data == nullptr) return;
  BranchData& own = data->branch(branch_.path);
  const Activity& activity = process_.flow->activity(at.step);
  call_ = std::make_unique<Call>(Call{task, process_, activity, step_, context_, own, at.wait});
  call_->is_handled = interpreter.is_handled(branch_, std::nullopt);
  call_->signal = signal_;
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

bool StepRun::await_signal() {
  if (signal_) return true;
  wait_ = branch_.position->wait;
  const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(step_.timeout);
  if (wait_->key.empty()) {
    const std::string key = signal_key(step_.awaits, context_);
    wait_ = {.stage = 1,
             .until = timeout.count() == 0 ? 0 : now_ + timeout.count(),
             .key = key,
             .reason = "waits for the signal " + key.substr(store::user_signal_prefix.size())};
  } else if (wait_->until != 0 && wait_->until <= now_) {
    const std::string key = wait_->key.substr(store::user_signal_prefix.size());
    fail("timed out", fmt::format("the signal {} did not come in time", key), {}, false);
    event_.outcome = "timed out";
  }
  return false;
}

void StepRun::call_service() {
  if (step_.uses_signal() && !signal_ && !task_.one_store)
    throw PermanentFailure("with several nodes, signals need a shared store; set store.url");
  if (!step_.awaits.empty() && !await_signal()) return;
  if (!step_.sends.empty()) {
    const bool has_document = !call_ || call_->primary_id().empty();
    (call_ ? call_->effects : effects)
        .signals.push_back({signal_key(step_.sends, context_),
                            has_document ? document : call_->primary().content});
  }
  if (call_)
    return step_.built_in != nullptr ? step_.built_in->run(*call_) : call_bound_step(*call_);
  const bool gives_signal = signal_ && !signal_->empty() && !step_.keeps_document;
  document = gives_signal ? *signal_ : step_.service(context_);
}

void StepRun::call(const runtime::WorkerHost& host) {
  if (failure) return;
  const TimePoint began = host.now();
  now_ = task_.wall_time + (began - task_.prepared) / std::chrono::milliseconds(1);
  if (step_.timeout > Duration::zero() && !step_.uses_signal())
    context_.deadline = began + step_.timeout;
  catch_failure([&] { call_service(); });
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

/// Only what this step has changed is taken, since other branches may have changed the rest.
void StepRun::take_attributes() {
  if (own_attributes_ == attributes_before_) return;
  store::Attributes next = attributes_;
  for (const auto& [name, value] : attributes_before_) own_attributes_.try_emplace(name);
  for (const auto& [name, value] : own_attributes_) {
    const auto before = attributes_before_.find(name);
    if (before == attributes_before_.end() || before->second != value) next[name] = value;
  }
  std::erase_if(next, [](const auto& each) { return each.second.empty(); });
  try {
    store::check_attributes(next);
  } catch (const ConfigError& error) {
    throw PermanentFailure(error.what());
  }
  attributes_ = std::move(next);
}

void StepRun::take_result(Interpreter& interpreter) {
  take_attributes();
  if (wait_) {
    must_save = true;
    event_.outcome = branch_.position->wait.key.empty() ? "waiting" : "";
    event_.detail = wait_->reason;
    return interpreter.wait(branch_, std::move(*wait_));
  }
  if (!call_) {
    must_save = step_.uses_signal() || signal_;
    return interpreter.succeed(branch_);
  }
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
  has_taken_signal = signal_ && !failure;
  if ((call_ && call_->takes_only_copy && (!failure || has_signal_taken)) ||
      (has_taken_signal && !step_.awaits.empty()))
    interpreter.forbid_restart();
  if (event_.outcome.empty() || (!failure && was_waiting_so)) return std::nullopt;
  return std::move(event_);
}

}  // namespace covey::process
