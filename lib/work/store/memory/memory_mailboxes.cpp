#include "store/memory/memory_mailboxes.h"

namespace covey::store {
namespace {

/// The lowest numbers that the index has under the key, at most `count` of them.
template <typename Key>
std::deque<std::int64_t> lowest(const std::set<std::pair<Key, std::int64_t>>& index, const Key& key,
                                std::int64_t count) {
  std::deque<std::int64_t> found;
  for (auto at = index.lower_bound({key, 0});
       at != index.end() && at->first == key && std::ssize(found) < count; ++at)
    found.push_back(at->second);
  return found;
}

}  // namespace

Mailboxes MemoryMailboxes::read(const MailboxesWanted& wanted) const {
  Mailboxes read{.last_signal = signals_.empty() ? 0 : signals_.rbegin()->first};
  for (const auto& [key, count] : wanted.kept) {
    for (const std::int64_t id : lowest(by_key_, key, count))
      read.kept[key].push_back(signals_.at(id));
  }
  for (const auto& [key, count] : wanted.sleepers)
    read.sleepers[key] = lowest(sleepers_, key, count);
  for (const std::string& name : wanted.locks) {
    if (locks_.contains(name)) read.locks[name] = locks_.at(name);
  }
  return read;
}

void MemoryMailboxes::write(const MailboxWrites& writes) {
  for (const std::int64_t id : writes.taken) erase(id);
  for (const auto& [id, signal] : writes.kept) {
    signals_[id] = signal;
    by_key_.emplace(signal.key, id);
    by_addressee_.emplace(signal.addressee, id);
  }
  for (const auto& [name, lock] : writes.locks) {
    locks_.erase(name);
    if (lock) locks_[name] = *lock;
  }
}

void MemoryMailboxes::add_sleeper(const Instance& row) {
  for (const std::string& key : links_of(row).awaits) sleepers_.emplace(key, row.id);
}

void MemoryMailboxes::remove_sleeper(const Instance& row) {
  for (const std::string& key : links_of(row).awaits) sleepers_.erase({key, row.id});
}

std::vector<KeptSignal> MemoryMailboxes::list(const Page& page) const {
  std::vector<KeptSignal> found;
  for (auto at = signals_.upper_bound(page.after);
       at != signals_.end() && found.size() < page.limit; ++at)
    found.push_back(at->second);
  return found;
}

DocumentId MemoryMailboxes::erase(std::int64_t id) {
  const KeptSignal signal = std::move(signals_.extract(id).mapped());
  by_key_.erase({signal.key, id});
  by_addressee_.erase({signal.addressee, id});
  return signal.document;
}

std::vector<DocumentId> MemoryMailboxes::erase_signals_to(InstanceId addressee) {
  std::vector<DocumentId> documents;
  if (signals_.empty()) return documents;
  for (const std::int64_t id : lowest(by_addressee_, addressee, INT64_MAX))
    documents.push_back(erase(id));
  return documents;
}

std::vector<DocumentId> MemoryMailboxes::erase_old(WallTime before, std::size_t limit,
                                                   const std::function<bool(InstanceId)>& exists) {
  std::vector<DocumentId> documents;
  for (auto at = signals_.begin();
       at != signals_.end() && at->second.sent < before && documents.size() < limit;) {
    const KeptSignal& signal = (at++)->second;
    if (!exists(signal.addressee)) documents.push_back(erase(signal.id));
  }
  return documents;
}

void MemoryMailboxes::erase_expired_locks(WallTime before) {
  std::erase_if(locks_, [&](const auto& entry) { return entry.second.expires < before; });
}

}  // namespace covey::store
