#pragma once

#include <functional>
#include <map>
#include <set>

#include "store/mailboxes.h"

namespace covey::store {

/// A memory store's kept signals, sleepers by key, and named locks. Not thread-safe.
class MemoryMailboxes {
 public:
  Mailboxes read(const MailboxesWanted& wanted) const;
  void write(const MailboxWrites& writes);
  void add_sleeper(const Instance& row);
  void remove_sleeper(const Instance& row);
  std::vector<KeptSignal> list(const Page& page) const;

  // These two return the documents of the signals that they have erased.
  std::vector<DocumentId> erase_signals_to(InstanceId addressee);
  std::vector<DocumentId> erase_old(WallTime before, std::size_t limit,
                                    const std::function<bool(InstanceId)>& exists);
  void erase_expired_locks(WallTime before);

 private:
  DocumentId erase(std::int64_t id);

  std::map<std::int64_t, KeptSignal> signals_;
  std::set<std::pair<std::string, std::int64_t>> by_key_;
  std::set<std::pair<InstanceId, std::int64_t>> by_addressee_;
  std::set<std::pair<std::string, InstanceId>> sleepers_;
  std::map<std::string, HeldLock> locks_;
};

}  // namespace covey::store
