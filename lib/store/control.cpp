#include "store/control.h"

#include <fmt/core.h>

namespace covey::store {
namespace {

/// Commits the edits of `rows`, and adds to `raced` the ids of those that had changed meanwhile.
std::size_t edit_rows(Store& store, const std::vector<Instance>& rows, const Batch& guard,
                      const Editor& edit, const Edited& edited, std::vector<InstanceId>& raced) {
  Batch batch{.fence = guard.fence, .vacant = guard.vacant};
  for (const Instance& row : rows) {
    if (auto change = edit(row)) batch.changes.push_back(std::move(*change));
  }
  if (batch.changes.empty()) return 0;
  std::vector<Instance> changed;
  for (Outcome& outcome : store.commit(batch).changes) {
    if (outcome.verdict == Verdict::conflict) raced.push_back(outcome.instance.id);
    if (outcome.applied()) changed.push_back(std::move(outcome.instance));
  }
  if (edited && !changed.empty()) edited(changed);
  return changed.size();
}

std::optional<Change> inherit(const Instance& row, const Takeover& takeover) {
  const bool ran = row.state == State::running;
  Change change = ran ? recover(row, takeover.max_attempts) : Change{row};
  if (change.instance.state == State::waiting) {
    change.instance.owner = takeover.heir(change.instance);
  }
  if (!ran && change.instance.owner == row.owner) return std::nullopt;
  return change;
}

}  // namespace

std::size_t edit_all(Store& store, const Filter& filter, const Batch& guard, const Editor& edit,
                     const Edited& edited) {
  std::size_t count = 0;
  Filter again = filter;
  for (Page page;;) {
    auto rows = store.list(filter, page);
    if (rows.empty()) return count;
    page.after = rows.back().id;
    while (!rows.empty()) {
      again.ids.clear();
      count += edit_rows(store, rows, guard, edit, edited, again.ids);
      rows = again.ids.empty() ? std::vector<Instance>() : store.list(again);
    }
  }
}

Change recover(const Instance& running, int max_attempts) {
  Change change{running};
  Instance& row = change.instance;
  auto cause = fmt::format("node {} was lost while a step ran", running.owner);
  if (row.recovery == Recovery::terminate) {
    row.state = State::terminated;
  } else if (row.recovery == Recovery::manual) {
    row.state = State::interrupted;
  } else if (row.attempts >= max_attempts) {
    row.state = State::interrupted;
    cause += fmt::format("; it has been started {} times", row.attempts);
  } else {
    row.state = State::waiting;
    change.rewind = row.recovery == Recovery::restart;
    if (change.rewind) row.step = 0;
  }
  if (row.state != State::waiting) row.error = cause;
  change.events.push_back({.node = running.owner, .outcome = "interrupted", .detail = cause});
  return change;
}

std::size_t take_over(Store& store, const Takeover& takeover) {
  Batch guard{.fence = takeover.fence};
  const std::string lease = node_lease(takeover.from);
  if (lease != takeover.fence.name) guard.vacant = lease;
  std::size_t count = 0;
  const Edited counted = [&](const std::vector<Instance>& rows) {
    count += rows.size();
    if (takeover.edited) takeover.edited(rows);
  };
  const auto groups =
      store.tally({.states = {State::waiting, State::running}, .owner = takeover.from});
  try {
    // What was running comes last in the tally, and has waited longest.
    for (auto group = groups.rbegin(); group != groups.rend(); ++group) {
      edit_all(
          store, {.states = {group->state}, .owner = takeover.from, .queue = group->queue}, guard,
          [&](const Instance& row) { return inherit(row, takeover); }, counted);
    }
  } catch (const Fenced&) {
    if (!store.renew(takeover.fence)) throw;
  }
  return count;
}

std::optional<Change> control(const Instance& instance, Action action, const std::string& node) {
  const bool active = is_active(instance.state);
  const bool finished = is_finished(instance.state);
  Change change{instance};
  Instance& row = change.instance;
  if (action == Action::terminate) {
    if (finished) return std::nullopt;
    row.state = State::terminated;
    change.events.push_back({.node = node, .outcome = "terminated"});
    return change;
  }
  change.rewind = action == Action::restart;
  if (active || (finished && !change.rewind)) return std::nullopt;
  row.state = State::waiting;
  row.owner = node;
  row.attempts = 0;
  row.not_before = 0;
  row.error.clear();
  if (change.rewind) {
    row.step = 0;
    row.context.clear();
  }
  change.events.push_back({.node = node, .outcome = change.rewind ? "restarted" : "resumed"});
  return change;
}

}  // namespace covey::store
