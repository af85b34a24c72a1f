#include "consensus/log.h"

#include "base/invariant.h"

namespace covey::raft {

std::optional<Term> Log::term_at(Index index) const {
  if (index < base_ || index > last()) return {};
  return index == base_ ? base_term_ : at(index)->term();
}

std::size_t Log::end_of(Index index) const {
  return index <= base_ ? base_end_ : entries_.at(index - base_ - 1).end;
}

Index Log::end_of_run(Index from, Index limit, std::size_t bytes) const {
  Index last = from;
  while (last < limit && bytes_between(from, last) < bytes) ++last;
  return last;
}

const wire::Voters& Log::voters_at(Index index) const {
  const auto later = voter_changes_.upper_bound(index);
  return later == voter_changes_.begin() ? snapshot_->info.voters()
                                         : at(*std::prev(later))->voters();
}

Index Log::voters_index() const {
  return voter_changes_.empty() ? snapshot_->info.index() : *voter_changes_.rbegin();
}

void Log::put(Index index, wire::Entry entry) {
  invariant(index > snapshot_->info.index() && index <= last() + 1, "an entry continues the log");
  entries_.resize(index - base_ - 1);
  voter_changes_.erase(voter_changes_.lower_bound(index), voter_changes_.end());
  if (entry.has_voters()) voter_changes_.insert(index);
  const std::size_t end = end_of(last()) + entry.ByteSizeLong();
  entries_.push_back({std::make_shared<const wire::Entry>(std::move(entry)), end});
}

void Log::set_snapshot(std::shared_ptr<const Snapshot> snapshot) {
  const wire::SnapshotInfo& info = snapshot->info;
  const bool continues = term_at(info.index()) == info.term();
  const wire::SnapshotInfo& base = continues ? snapshot_->info : info;
  if (continues) {
    base_end_ = end_of(base.index());
    entries_.erase(entries_.begin(), entries_.begin() + (base.index() - base_));
    voter_changes_.erase(voter_changes_.begin(), voter_changes_.upper_bound(info.index()));
  } else {
    entries_.clear();
    voter_changes_.clear();
  }
  base_ = base.index();
  base_term_ = base.term();
  snapshot_ = std::move(snapshot);
}

}  // namespace covey::raft
