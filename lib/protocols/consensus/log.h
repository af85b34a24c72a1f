#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <set>

#include "consensus/types.h"

namespace covey::raft {

/// A voter's entries and its latest snapshot, in memory. It keeps the entries since the snapshot
/// before the latest, so that a follower which lags a little needs no snapshot.
class Log {
 public:
  using EntryPointer = std::shared_ptr<const wire::Entry>;

  /// The entries that are kept follow this index.
  Index base() const { return base_; }
  Index last() const { return base_ + entries_.size(); }
  Term last_term() const { return *term_at(last()); }
  /// None before the base and after the end.
  std::optional<Term> term_at(Index index) const;
  /// Requires an index after the base.
  const EntryPointer& at(Index index) const { return entries_.at(index - base_ - 1).entry; }
  /// The size of the kept entries after `from`, up to and including `to`.
  std::size_t bytes_between(Index from, Index to) const { return end_of(to) - end_of(from); }
  /// The last entry of a run that begins after `from`, and ends at `limit` or as soon as it has
  /// that many bytes.
  Index end_of_run(Index from, Index limit, std::size_t bytes) const;
  const std::shared_ptr<const Snapshot>& snapshot() const { return snapshot_; }

  /// A list of voters counts from the moment that it is in the log, committed or not.
  const wire::Voters& voters() const { return voters_at(last()); }
  /// Requires an index that is not before the snapshot.
  const wire::Voters& voters_at(Index index) const;
  /// Where `voters` stands in the log, or the snapshot's index.
  Index voters_index() const;

  /// Replaces all entries from that index on. It must be after the snapshot, and leave no gap.
  void put(Index index, wire::Entry entry);
  /// Takes a newer snapshot. Later entries are kept only if the log has the snapshot's last entry.
  void set_snapshot(std::shared_ptr<const Snapshot> snapshot);

 private:
  struct Stored {
    EntryPointer entry;
    std::size_t end;  ///< The size of this entry and of all that ever came before it.
  };

  std::size_t end_of(Index index) const;

  Index base_ = 0;
  Term base_term_ = 0;
  std::size_t base_end_ = 0;
  std::deque<Stored> entries_;
  std::set<Index> voter_changes_;  ///< After the snapshot.
  std::shared_ptr<const Snapshot> snapshot_ = std::make_shared<const Snapshot>();
};

}  // namespace covey::raft
