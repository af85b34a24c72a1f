#pragma once

#include <algorithm>
#include <deque>
#include <vector>

#include "store/store.h"

namespace covey::store {

/// A memory store's audit log, which keeps only the latest entries. Not thread-safe.
class MemoryAudit {
 public:
  static constexpr std::size_t capacity = 10'000;

  std::int64_t write(const AuditEntry& entry) {
    if (entry.id != 0) {
      const auto found = std::ranges::lower_bound(entries_, entry.id, {}, &AuditEntry::id);
      if (found != entries_.end() && found->id == entry.id) found->outcome = entry.outcome;
      return entry.id;
    }
    if (entries_.size() == capacity) entries_.pop_front();
    AuditEntry& added = entries_.emplace_back(entry);
    added.time = covey::WallTime(std::chrono::milliseconds(wall_time()));
    return added.id = ++last_id_;
  }

  std::vector<AuditEntry> read(const Page& page) const {
    std::vector<AuditEntry> found;
    for (std::size_t i = 0; i < entries_.size() && found.size() < page.limit; ++i) {
      const AuditEntry& entry = entries_[page.newest_first ? entries_.size() - 1 - i : i];
      if (page.after == 0 || (page.newest_first ? entry.id < page.after : entry.id > page.after))
        found.push_back(entry);
    }
    return found;
  }

 private:
  std::deque<AuditEntry> entries_;
  std::int64_t last_id_ = 0;
};

}  // namespace covey::store
