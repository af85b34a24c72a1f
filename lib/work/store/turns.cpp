#include "store/turns.h"

#include <algorithm>

namespace covey::store {

// A change that is applied was copied from the stored row, so it shows that row's key and limits.
std::map<std::string, OrderKeyWanted> order_keys_wanted(const Transaction& transaction) {
  std::map<std::string, OrderKeyWanted> wanted;
  for (const Submission& submission : transaction.submissions) {
    if (!submission.instance.order_key.empty())
      wanted[submission.instance.order_key].may_join = true;
  }
  for (const Change& change : transaction.changes) {
    const Instance& row = change.instance;
    if (row.order_key.empty()) continue;
    if (change.erase || is_finished(row.state)) {
      wanted[row.order_key].ending.insert(row.id);
    } else if (change.rewind) {
      wanted[row.order_key].may_join = true;
    }
  }
  return wanted;
}

WallTime OrderEditor::cancelled_until(const std::string& key) const {
  const auto found = read_.cancelled.find(key);
  return found == read_.cancelled.end() ? 0 : found->second;
}

void OrderEditor::join(Instance& row) {
  if (row.order_key.empty() || is_finished(row.state)) return;
  std::set<InstanceId>& ids = read_.keys.at(row.order_key);
  if (!ids.empty() || passing_.contains(row.order_key)) {
    row.state = State::held;
  } else if (const WallTime until = cancelled_until(row.order_key); until > row.not_before) {
    row.state = State::sleeping;
    row.not_before = until;
  }
  ids.insert(row.id);
  writes_.unfinished[{row.order_key, row.id}] = true;
}

void OrderEditor::change(const Instance& old, Instance& row, const Change& change) {
  if (row.order_key.empty()) return;
  const bool ends = change.erase || is_finished(row.state);
  if (is_finished(old.state)) {
    if (!ends) join(row);
  } else if (ends) {
    read_.keys.at(row.order_key).erase(row.id);
    writes_.unfinished[{row.order_key, row.id}] = false;
    if (old.state != State::held) passing_[row.order_key] = {0, old.owner};
    if (change.step_ends_by != 0)
      read_.cancelled[row.order_key] = writes_.cancelled[row.order_key] = change.step_ends_by;
  } else if (old.state == State::held) {
    row.state = State::held;
  }
}

std::vector<OrderEditor::Next> OrderEditor::next() {
  std::vector<Next> all;
  for (auto& [key, next] : passing_) {
    const std::set<InstanceId>& ids = read_.keys.at(key);
    if (ids.empty()) continue;
    next.id = *ids.begin();
    next.not_before = cancelled_until(key);
    all.push_back(std::move(next));
  }
  return all;
}

std::set<std::string> limits_wanted(const Transaction& transaction) {
  std::set<std::string> names(transaction.wake.begin(), transaction.wake.end());
  for (const Change& change : transaction.changes) {
    for (const std::string* text : {&change.instance.limits, &change.limits}) {
      if (text->empty() || names.contains(*text)) continue;
      for (std::string& name : split_limits(*text)) names.insert(std::move(name));
    }
  }
  return names;
}

LimitEditor::LimitEditor(LimitsRead& read, LimitUses& uses, WallTime now)
    : read_(read), uses_(uses), now_(now == 0 ? 0 : read.server_time.value_or(now)) {
  uses_ = std::move(read.uses);
  if (now_ == 0) return;
  for (auto& [name, use] : uses_)
    use.expire(limits_[name] = limit_in(read.settings, name, now_), now_);
}

void LimitEditor::change(const Instance& old, Instance& row, const Change& change) {
  if (old.limits.empty() && change.limits.empty()) return;
  // A handoff or a takeover changes nothing of what the row waits for.
  if (row.state == old.state && row.state != State::running && !change.erase) return;
  leave(old, change);
  row.limits.clear();
  if (change.erase || change.limits.empty()) return;
  const std::vector<std::string> names = split_limits(change.limits);
  if (row.state == State::limited) return wait(row, names.front());
  if (row.state != State::running) return;
  start(row, names, old.state == State::waiting && !old.limits.empty());
  if (row.state == State::running) row.limits = change.limits;
}

void LimitEditor::leave(const Instance& old, const Change& change) {
  for (const std::string& name : split_limits(old.limits)) {
    LimitUse& use = uses_.at(name);
    if (old.state == State::limited) {
      --use.waiting;
    } else if (old.state != State::running) {
      use.woken = std::max<std::int64_t>(use.woken - 1, 0);
    } else {
      --use.running;
      if (change.step_ends_by == 0) continue;
      ++use.cancelled;
      use.cancelled_ms = std::max(use.cancelled_ms, change.step_ends_in);
      use.cancelled_until =
          std::max(use.cancelled_until, read_.server_time ? *read_.server_time + change.step_ends_in
                                                          : change.step_ends_by);
    }
  }
}

/// A row that has been woken goes before those that still wait. Any other goes after them.
void LimitEditor::start(Instance& row, const std::vector<std::string>& names, bool woken) {
  for (const std::string& name : names) {
    const LimitUse& use = uses_.at(name);
    if (use.room(limits_.at(name), now_) > (woken ? 0 : use.woken + use.waiting)) continue;
    --row.attempts;
    return wait(row, name);
  }
  for (const std::string& name : names) uses_.at(name).start(limits_.at(name), now_);
}

void LimitEditor::wait(Instance& row, const std::string& name) {
  row.state = State::limited;
  row.limits = name;
  ++uses_.at(name).waiting;
  joined_[name].insert(row.id);
}

void LimitEditor::wake_waiting(const Wake& wake) {
  for (const auto& [name, limit] : limits_) {
    LimitUse& use = uses_.at(name);
    std::int64_t left = use.wakeable(limit, now_);
    if (left == 0) continue;
    const std::vector<Instance> stored = read_.waiting(name, left);
    std::map<InstanceId, const Instance*> rows;
    for (const InstanceId id : joined_[name]) rows[id] = nullptr;
    for (const Instance& row : stored) rows[row.id] = &row;
    for (auto row = rows.begin(); row != rows.end() && left > 0; ++row) {
      if (!wake(name, row->first, row->second)) continue;
      --left;
      --use.waiting;
      ++use.woken;
      use.woken_at = now_;
    }
  }
}

}  // namespace covey::store
