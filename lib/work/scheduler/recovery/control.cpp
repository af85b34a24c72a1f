#include "scheduler/recovery/control.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <utility>

#include "process/position.h"

namespace covey::scheduler {
namespace {

/// Commits the edits of `rows`, and adds to `raced` the ids of those that had changed meanwhile.
std::size_t edit_rows(store::Store& store, const std::vector<store::Instance>& rows,
                      const store::Transaction& guard, const Editor& edit, const Edited& edited,
                      std::vector<store::InstanceId>& raced) {
  store::Transaction transaction{.fence = guard.fence, .vacant = guard.vacant};
  for (const store::Instance& row : rows) {
    if (auto change = edit(row)) transaction.changes.push_back(std::move(*change));
  }
  if (transaction.changes.empty()) return 0;
  std::vector<store::Instance> changed;
  for (store::Outcome& outcome : store.commit(transaction).changes) {
    if (outcome.verdict == store::Verdict::conflict) raced.push_back(outcome.instance.id);
    if (outcome.applied()) changed.push_back(std::move(outcome.instance));
  }
  if (edited && !changed.empty()) edited(changed);
  return changed.size();
}

std::optional<store::Change> inherit(const store::Instance& row, const Takeover& takeover) {
  const bool ran = row.state == store::State::running;
  store::Change change = ran ? recover(row, takeover.max_attempts) : store::Change{row};
  if (store::is_active(change.instance.state)) {
    change.instance.owner = takeover.heir(change.instance);
  }
  if (!ran && change.instance.owner == row.owner) return std::nullopt;
  return change;
}

std::size_t edit_pages(store::Store& store, const store::Filter& filter,
                       const store::Transaction& guard, const Editor& edit, const Edited& edited,
                       store::Page page) {
  std::size_t count = 0;
  store::Filter again = filter;
  for (;;) {
    auto rows = store.list(filter, page);
    if (rows.empty()) return count;
    page.after = rows.back().id;
    while (!rows.empty()) {
      again.ids.clear();
      count += edit_rows(store, rows, guard, edit, edited, again.ids);
      rows = again.ids.empty() ? std::vector<store::Instance>() : store.list(again);
    }
  }
}

}  // namespace

std::size_t edit_all(store::Store& store, store::Filter filter, const store::Transaction& guard,
                     const Editor& edit, const Edited& edited, store::Page page) {
  if (filter.ids.size() <= page.limit) return edit_pages(store, filter, guard, edit, edited, page);
  // Sending all ids with each page would take time in proportion to their square.
  std::vector<store::InstanceId> ids = std::exchange(filter.ids, {});
  std::ranges::sort(ids);
  ids.erase(std::ranges::unique(ids).begin(), ids.end());
  if (page.newest_first) std::ranges::reverse(ids);
  std::size_t count = 0;
  for (std::size_t at = 0; at < ids.size(); at += page.limit) {
    const auto part = std::span(ids).subspan(at, std::min(page.limit, ids.size() - at));
    filter.ids.assign(part.begin(), part.end());
    count += edit_pages(store, filter, guard, edit, edited, page);
  }
  return count;
}

store::Change recover(const store::Instance& running, int max_attempts, std::string cause) {
  store::Change change{running};
  store::Instance& row = change.instance;
  if (cause.empty()) cause = fmt::format("node {} was lost while a step ran", running.owner);
  if (row.recovery == store::Recovery::terminate) {
    row.state = store::State::terminated;
  } else if (row.recovery == store::Recovery::manual) {
    row.state = store::State::interrupted;
  } else if (row.attempts >= max_attempts) {
    row.state = store::State::interrupted;
    cause += fmt::format("; it has been started {} times", row.attempts);
  } else {
    row.state = store::State::waiting;
    change.rewind = row.recovery == store::Recovery::restart && !restart_would_lose_work(row);
    if (change.rewind) row.position.clear();
  }
  if (row.state != store::State::waiting) row.error = cause;
  change.events.push_back({.node = running.owner, .outcome = "interrupted", .detail = cause});
  return change;
}

bool restart_would_lose_work(const store::Instance& instance) {
  // The store attaches a signal one commit before the step that takes it has ended.
  const auto is_from_outside = [](const store::Attachment& each) {
    return each.name.starts_with(
               store::signal_attachment(std::string(store::user_signal_prefix))) ||
           each.name.starts_with(store::signal_attachment(std::string(store::message_prefix)));
  };
  return !store::is_finished(instance.state) &&
         (process::decode_position(instance.position).has_only_copy ||
          std::ranges::any_of(store::links_of(instance).attachments, is_from_outside));
}

std::size_t take_over(store::Store& store, const Takeover& takeover) {
  store::Transaction guard{.fence = takeover.fence};
  const std::string lease = store::node_lease(takeover.from);
  if (lease != takeover.fence.name) guard.vacant = lease;
  std::size_t count = 0;
  const Edited counted = [&](const std::vector<store::Instance>& rows) {
    count += rows.size();
    if (takeover.edited) takeover.edited(rows);
  };
  const auto groups = store.tally({.states = store::active_states(), .owner = takeover.from});
  try {
    // Go backwards, because the running instances are listed last and have waited longest.
    for (auto group = groups.rbegin(); group != groups.rend(); ++group) {
      edit_all(
          store, {.states = {group->state}, .owner = takeover.from, .queue = group->queue}, guard,
          [&](const store::Instance& row) { return inherit(row, takeover); }, counted);
    }
  } catch (const store::Fenced&) {
    if (!store.renew(takeover.fence)) throw;
  }
  return count;
}

std::vector<store::State> states_for(Action action) {
  std::vector<store::State> states;
  if (action == Action::terminate) states = store::active_states();
  states.insert(states.end(), {store::State::halted, store::State::interrupted});
  if (action == Action::restart)
    states.insert(states.end(), {store::State::completed, store::State::terminated});
  return states;
}

std::optional<store::Change> control(const store::Instance& instance, Action action,
                                     const std::string& node, store::WallTime now, Duration lease) {
  if (std::ranges::count(states_for(action), instance.state) == 0) return std::nullopt;
  store::Change change{instance};
  store::Instance& row = change.instance;
  if (action == Action::terminate || action == Action::skip) {
    if (row.state == store::State::running) {
      if (row.owner != node) change.step_ends_in += lease / std::chrono::milliseconds(1);
      change.step_ends_by = now + change.step_ends_in;
    }
    row.state = store::State::terminated;
    change.events.push_back(
        {.node = node, .outcome = action == Action::skip ? "skipped" : "terminated"});
    return change;
  }
  change.rewind = action == Action::restart;
  row.state = store::State::waiting;
  row.owner = node;
  row.attempts = 0;
  row.not_before = 0;
  row.error.clear();
  if (change.rewind) row.position.clear();
  change.events.push_back({.node = node, .outcome = change.rewind ? "restarted" : "resumed"});
  return change;
}

}  // namespace covey::scheduler
