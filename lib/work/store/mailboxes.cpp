#include "store/mailboxes.h"

#include <fmt/core.h>

namespace covey::store {

MailboxesWanted mailboxes_wanted(const Transaction& transaction) {
  MailboxesWanted wanted;
  std::int64_t signals = 0;
  std::int64_t changed_sleepers = 0;
  for (const Change& change : transaction.changes) {
    const Links links = links_of(change.instance);
    if (!links.awaits.empty()) ++changed_sleepers;
    if (!links.reply_key.empty() && is_finished(change.instance.state)) {
      wanted.sleepers[links.reply_key];
      ++signals;
    }
    if (!change.effects) continue;
    for (const std::string& key : change.effects->awaits) ++wanted.kept[key];
    for (const Signal& signal : change.effects->signals) wanted.sleepers[signal.key];
    signals += std::ssize(change.effects->signals);
    if (change.effects->lock) wanted.locks.insert(change.effects->lock->name);
  }
  for (const Signal& signal : transaction.signals) wanted.sleepers[signal.key];
  signals += std::ssize(transaction.signals);
  for (const std::string& key : transaction.discarded) ++wanted.kept[key];
  // Each signal and each change may wake one of a key's sleepers before that key's turn comes.
  for (auto& [key, count] : wanted.sleepers) count = signals + changed_sleepers;
  wanted.any = signals + changed_sleepers > 0 || !wanted.kept.empty() || !wanted.locks.empty();
  return wanted;
}

void MailboxEditor::keep(KeptSignal signal) {
  signal.id = ++read_.last_signal;
  writes_.kept[signal.id] = signal;
  read_.kept[signal.key].push_back(std::move(signal));
}

std::optional<KeptSignal> MailboxEditor::take_kept(const std::string& key) {
  std::deque<KeptSignal>& kept = read_.kept[key];
  if (kept.empty()) return std::nullopt;
  KeptSignal signal = std::move(kept.front());
  kept.pop_front();
  if (writes_.kept.erase(signal.id) == 0) writes_.taken.push_back(signal.id);
  return signal;
}

InstanceId MailboxEditor::take_sleeper(const std::string& key) {
  std::deque<InstanceId>& sleepers = read_.sleepers[key];
  if (sleepers.empty()) return 0;
  const InstanceId id = sleepers.front();
  sleepers.pop_front();
  return id;
}

std::string MailboxEditor::carry_out(const LockRequest& request, InstanceId instance) {
  using enum LockRequest::Action;
  const WallTime now = read_.server_time.value_or(request.now);
  HeldLock& lock = read_.locks[request.name];
  const bool held = lock.expires > now;
  if (!held && request.action != take) return lock_free;
  const bool others =
      request.action == take ? lock.instance != instance : lock.user != request.user;
  if (held && (others || request.action == check))
    return fmt::format("instance {} of the user '{}'", lock.instance, lock.user);
  if (request.action == take) lock = {request.user, instance};
  lock.expires = request.action == release ? 0 : now + request.milliseconds;
  writes_.locks[request.name] = request.action == release ? std::nullopt : std::optional(lock);
  return lock_done;
}

}  // namespace covey::store
