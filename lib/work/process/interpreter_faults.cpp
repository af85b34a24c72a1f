// What follows a failure: a retry, an on-fault step, a fault handler, or a halt.
#include <algorithm>

#include "process/flow.h"
#include "process/instance_data.h"
#include "process/interpreter.h"

namespace covey::process {
namespace {

constexpr std::chrono::milliseconds longest_retry_delay = std::chrono::minutes(10);

/// Returns the pause before a retry, which doubles with each failure.
std::chrono::milliseconds retry_delay(const StepDefinition& step, int failures) {
  const auto first = std::chrono::ceil<std::chrono::milliseconds>(step.retry_delay);
  const auto doubled = first * (std::int64_t{1} << std::min(failures - 1, 20));
  return std::min(doubled, std::max(first, longest_retry_delay));
}

/// Searches outwards from the node, as far as the branch that it is in. A handler with the code
/// goes before one with none.
std::optional<int> handler_around(const Flow& flow, int node,
                                  const std::optional<std::string>& code) {
  for (int number = flow.activity(node).scope(); number != 0;) {
    const stored::Flow::Scope& scope = flow.scope(number);
    std::optional<int> any;
    for (const stored::Flow::Scope::Handler& handler : scope.handlers()) {
      if (!code || handler.code() == *code) return handler.target();
      if (handler.code().empty()) any = handler.target();
    }
    if (any || scope.is_branch()) return any;
    number = scope.outer();
  }
  return std::nullopt;
}

void note_fault(BranchData& data, const std::string& participant, const std::string& code) {
  const auto append = [&](const xml::Target& to, const std::string& text) {
    data.assign(to, {xml::printable(text)}, true);
  };
  static const xml::Target service("ERROR_SERVICE/SERVICE_NAME");
  static const xml::Target status("ERROR_SERVICE/ADV_STATUS");
  static const xml::Target previous("Prev_NotSuccess_Adv_Status");
  append(service, participant);
  append(status, code);
  append(previous, code);
}

}  // namespace

void Interpreter::fail(const Branch& branch, const Failure& failure, store::WallTime now) {
  Position& at = *branch.position;
  const StepDefinition& failed = process_of(branch).steps[at.step];
  const StepDefinition& ran = step_of(branch);
  if (!at.in_fault && !halt_) error_ = failure.text;
  at.wait = {};
  if (++at.failures <= ran.retries && !failure.final) {
    at.wait.until = now + retry_delay(ran, at.failures).count();
  } else if (at.in_fault) {
    stop(branch, {failure.code, error_ + "; then on-fault " + failure.text});
  } else if (failed.on_fault) {
    at.failures = 0;
    at.in_fault = true;
  } else {
    raise(branch, failure, failed.name);
  }
}

std::optional<Interpreter::Handler> Interpreter::own_handler(
    const Position& at, const std::optional<std::string>& code) const {
  Place place{at.within, at.step};
  for (std::size_t callers = at.callers.size();; place = at.callers[--callers]) {
    const Flow* const flow = version(place.within).flow.get();
    if (const auto target =
            flow != nullptr ? handler_around(*flow, place.step, code) : std::nullopt)
      return Handler{callers, {place.within, *target}};
    if (callers == 0) return std::nullopt;
  }
}

bool Interpreter::is_handled(const Branch& branch, const std::optional<std::string>& code) const {
  return own_handler(*branch.position, code) || (branch.parent && is_handled(*branch.parent, code));
}

void Interpreter::raise(const Branch& branch, const Failure& failure,
                        const std::string& participant) {
  if (!is_handled(branch, failure.code)) return stop(branch, failure);
  Position& at = *branch.position;
  if (const std::optional<Handler> handler = own_handler(at, failure.code)) {
    try {
      note_fault(data_->branch(branch.path), participant, failure.code);
    } catch (const Fault&) {
      return stop(branch, failure);  // The process data is full, so the handler could do nothing.
    }
    record(branch, "handled", failure.code);
    at.callers.resize(handler->callers);
    at.within = handler->place.within;
    go_to(branch, handler->place.step);
  } else {
    // The fault is raised again at the `all`, once the other branches have ended.
    at = {.step = at.step,
          .within = at.within,
          .ended = true,
          .fault = failure.code,
          .faulted = participant};
  }
  if (!halt_) error_.clear();
}

/// The branch stays at the failed step with that step's input, so that `resume` runs it again.
void Interpreter::stop(const Branch& branch, const Failure& failure) {
  Position& at = *branch.position;
  at.failures = 0;
  at.in_fault = false;
  at.wait = {};
  root_.position->idle = 0;
  if (halt_) return;
  halt_ = failure;
  error_ = failure.text;
  for (const Branch* each = &branch; each->parent; each = each->parent.get()) {
    Position& parent = *each->parent->position;
    parent.turn = static_cast<int>(each->position - parent.branches.data());
  }
}

}  // namespace covey::process
