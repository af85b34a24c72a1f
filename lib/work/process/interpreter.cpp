// How the interpreter moves on. interpreter_faults.cpp has what it does after a failure.
#include "process/interpreter.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/hash.h"
#include "process/mapping.h"

namespace covey::process {
namespace {

/// An instance halts once it has done this much without a wait or an operation outside Covey.
constexpr int max_idle_activities = 1'000'000;
constexpr int operation_weight = 10;
constexpr std::size_t max_inline_depth = 100;
constexpr std::ptrdiff_t max_branch_depth = 32;
/// A loop without operations would otherwise fill the history.
constexpr int most_recorded = 100;

Branch branch_of(const std::shared_ptr<const Branch>& parent, std::size_t index) {
  return {&parent->position->branches[index], InstanceData::branch_path(parent->path, index),
          parent};
}

/// The first branch of the `all` that has a `join` for this child.
std::optional<std::size_t> first_joiner(const ProcessDefinition& process, int all,
                                        const std::string& child) {
  const auto& starts = process.flow->activity(all).branches();
  for (int node = all + 1; node < process.steps[all].next; ++node) {
    const std::string& partner = process.flow->activity(node).partner();
    if (process.steps[node].name == join_participant && (partner.empty() || partner == child))
      return std::ranges::upper_bound(starts, node) - starts.begin() - 1;
  }
  return std::nullopt;
}

/// The other branches go before this one next time.
void pass_turn(const Branch& branch) {
  if (!branch.parent) return;
  Position& parent = *branch.parent->position;
  parent.turn = static_cast<int>(branch.position - parent.branches.data()) + 1;
  pass_turn(*branch.parent);
}

}  // namespace

Interpreter::Interpreter(const ProcessDefinition& process, const Library* library,
                         Position& position, InstanceData* data, std::string error,
                         std::vector<store::Event>& history)
    : process_(process),
      library_(library),
      root_{&position},
      data_(data),
      error_(std::move(error)),
      history_(history) {}

const ProcessDefinition& Interpreter::version(store::VersionId within) const {
  return within == 0 ? process_ : *library_->version(within);
}

const ProcessDefinition& Interpreter::process_of(const Branch& branch) const {
  return version(branch.position->within);
}

const StepDefinition& Interpreter::step_of(const Branch& branch) const {
  const StepDefinition& step = process_of(branch).steps.at(branch.position->step);
  // Where the version leaves the step's faults open, the on-fault step may have been taken out.
  if (!step.on_fault) branch.position->in_fault = false;
  return branch.position->in_fault ? *step.on_fault : step;
}

int Interpreter::advance(int most) {
  allowed_ = most;
  advance(root_);
  return most - allowed_;
}

void Interpreter::advance(const Branch& branch) {
  Position& at = *branch.position;
  while (!at.ended && !halt_) {
    const ProcessDefinition& process = process_of(branch);
    if (!at.branches.empty()) {
      if (!advance_branches(branch)) return;
      merge(branch);
    } else if (!process.has(at.step)) {
      at.ended = at.callers.empty();
      if (at.ended) return;
      const Place caller = at.callers.back();
      at.callers.pop_back();
      at.within = caller.within;
      at.step = version(caller.within).steps.at(caller.step).next;
    } else if (process.steps[at.step].is_control && allowed_ > 0) {
      --allowed_;
      if (count_idle(branch)) perform(branch);
    } else {
      return;
    }
  }
}

bool Interpreter::advance_branches(const Branch& branch) {
  const auto parent = std::make_shared<const Branch>(branch);
  std::vector<Position>& branches = branch.position->branches;
  for (std::size_t i = 0; i < branches.size(); ++i) advance(branch_of(parent, i));
  return !halt_ && std::ranges::all_of(branches, &Position::ended);
}

void Interpreter::perform(const Branch& branch) {
  Position& at = *branch.position;
  const ProcessDefinition& process = process_of(branch);
  const Activity& activity = process.flow->activity(at.step);
  try {
    if (activity.kind() == Activity::CHOICE) return choose(branch);
    if (activity.kind() == Activity::ALL) return fork(branch);
    at.ended = activity.kind() == Activity::MERGE;
    for (const Assign& assign : activity.output())
      apply(*process.flow, assign, data_->branch(branch.path));
    if (!at.ended) at.step = process.steps[at.step].next;
  } catch (const Fault& fault) {
    record(branch, "failed", fault.what());
    const std::string text = fmt::format("{}: {}", process.describe(at.step), fault.what());
    raise(branch, {fault.what(), text, true}, activity.label());
  }
}

void Interpreter::choose(const Branch& branch) {
  Position& at = *branch.position;
  const ProcessDefinition& process = process_of(branch);
  const Flow& flow = *process.flow;
  BranchData& data = data_->branch(branch.path);
  const auto holds = [&](const std::string& condition) {
    return flow.expression(condition).holds(data.process_data(), data);
  };
  for (const stored::Flow::Case& option : flow.activity(at.step).cases()) {
    const stored::Flow::Rule& rule = flow.rule(option.rule());
    if (std::ranges::all_of(rule.conditions(), holds) == option.negative()) continue;
    record(branch, "chose",
           fmt::format("{}, as the rule {} {}", option.activity(), rule.name(),
                       option.negative() ? "does not hold" : "holds"));
    at.step = option.target();
    return;
  }
  record(branch, "chose", "nothing, as no case applies");
  at.step = process.steps[at.step].next;
}

void Interpreter::fork(const Branch& branch) {
  Position& at = *branch.position;
  if (std::ranges::count(branch.path, '.') >= max_branch_depth)
    throw Fault(fmt::format("parallel branches may be {} deep at most", max_branch_depth));
  const auto& starts = process_of(branch).flow->activity(at.step).branches();
  data_->fork(branch.path, starts.size());
  for (InstanceData::Child& child : data_->unjoined) {
    if (child.branch != branch.path) continue;
    if (const auto index = first_joiner(process_of(branch), at.step, child.process))
      child.branch = InstanceData::branch_path(branch.path, *index);
  }
  for (const int start : starts) {
    at.branches.push_back(
        {.step = start,
         .within = at.within,
         .visit = stable_hash(fmt::format("{} {}", at.visit, at.branches.size()))});
  }
}

void Interpreter::merge(const Branch& branch) {
  Position& at = *branch.position;
  const std::vector<Position> branches = std::exchange(at.branches, {});
  at.turn = 0;
  ++at.visit;
  const xml::Names conflicts = data_->merge(branch.path, branches.size());
  record(branch, "joined",
         conflicts.empty() ? ""
                           : fmt::format("several branches have changed {}; the last one counts",
                                         fmt::join(conflicts, ", ")));
  const ProcessDefinition& process = process_of(branch);
  for (const Position& each : branches) {
    if (each.faulted.empty()) continue;
    const std::string text = fmt::format("{}: {}", process.describe(at.step), each.fault);
    return raise(branch, {each.fault, text, true}, each.faulted);
  }
  at.step = process.steps[process.steps[at.step].next].next;
}

std::vector<Branch> Interpreter::ready(store::WallTime now) {
  std::vector<Branch> found;
  if (!halt_) add_ready(root_, now, found);
  return found;
}

void Interpreter::add_ready(const Branch& branch, store::WallTime now, std::vector<Branch>& found) {
  Position& at = *branch.position;
  if (const std::size_t count = at.branches.size(); count > 0) {
    const auto parent = std::make_shared<const Branch>(branch);
    for (std::size_t i = 0; i < count; ++i)
      add_ready(branch_of(parent, (at.turn + i) % count), now, found);
    return;
  }
  if (at.ended || step_of(branch).is_control) return;
  Wait& wait = at.wait;
  if (std::exchange(wait.asks, false)) wait.answer = data_->links().answer;
  const bool is_due = wait.until != 0 && wait.until <= now;
  if (is_due && wait.key.empty()) wait.until = 0;
  // A list of steps that awaits a signal gets a thread only once that or its deadline has come.
  if (!wait.holds() || is_due ||
      (!wait.key.empty() && (data_ == nullptr || data_->has_signal(wait.key))))
    found.push_back(branch);
}

void Interpreter::go_to(const Branch& branch, int step) {
  Position& at = *branch.position;
  at.step = step;
  at.failures = 0;
  at.in_fault = false;
  at.wait = {};
  if (data_ != nullptr) ++at.visit;
  pass_turn(branch);
}

void Interpreter::succeed(const Branch& branch) {
  const StepDefinition& step = process_of(branch).steps[branch.position->step];
  if (branch.position->in_fault && !step.continue_after_fault)
    return stop(branch, {error_, error_});
  if (!halt_) error_.clear();
  if (!step.is_quick()) root_.position->idle = 0;
  // The limit is checked by the next activity, so that this one does not run again after a resume.
  if (step.is_quick()) root_.position->idle += operation_weight;
  go_to(branch, step.next);
}

void Interpreter::wait(const Branch& branch, Wait wait) {
  if (wait.holds()) root_.position->idle = 0;
  branch.position->wait = std::move(wait);
  pass_turn(branch);
}

void Interpreter::enter(const Branch& branch, const ProcessDefinition& process) {
  Position& at = *branch.position;
  if (at.callers.size() >= max_inline_depth)
    throw Fault(fmt::format("inline sub-processes may be {} deep at most", max_inline_depth));
  at.callers.push_back({at.within, at.step});
  at.within = process.version;
  go_to(branch, 0);
}

bool Interpreter::count_idle(const Branch& branch) {
  if (++root_.position->idle <= max_idle_activities) return true;
  const std::string text = fmt::format(
      "{}: the process seems to loop for ever; it has not waited, or called anything outside "
      "Covey, for {} activities",
      process_of(branch).describe(branch.position->step), max_idle_activities);
  recorded_ = 0;
  record(branch, "failed", text);
  stop(branch, {text, text});
  return false;
}

void Interpreter::record(const Branch& branch, std::string outcome, std::string detail) {
  if (++recorded_ == most_recorded) detail += " (further turns of this loop are not listed)";
  if (recorded_ > most_recorded && outcome == "chose") return;
  if (recorded_ > 2 * most_recorded) return;
  history_.push_back({.step = process_of(branch).steps[branch.position->step].title(),
                      .outcome = std::move(outcome),
                      .detail = std::move(detail)});
}

}  // namespace covey::process
