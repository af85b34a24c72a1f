#pragma once

#include <optional>
#include <vector>

#include "scheduler/queues/instance_table.h"

namespace covey::scheduler {

/// Keeps up to `window` waiting instances of each queue in memory, and reads the rest from the
/// store a page at a time. It repeats the scan periodically, to find this node's waiting rows that
/// no message announced.
class BacklogScanner {
 public:
  BacklogScanner(const Settings& settings, InstanceTable& table, Host& host)
      : settings_(settings), table_(table), host_(host) {}

  /// Takes a row that has just been stored, if it is waiting on this node.
  void add(store::Instance row, std::optional<Bytes> document);
  /// Starts every scan again, because many rows may have been given to this node.
  void rescan();
  /// Reads the next page of each queue that has room for it.
  void refill();

  /// These estimate the number and weight of the waiting instances that are only in the store.
  /// The weight is without the queues that are paused or closed.
  std::int64_t stored(int queue) const { return scans_.of(queue).stored; }
  std::int64_t stored_weight() const;
  /// Whether the store may have waiting rows of this queue that have not been read.
  bool incomplete(int queue) const;

 private:
  struct Scan {
    bool active = false;
    bool reading = false;
    bool again = false;  ///< Start from the first row after the read in progress.
    bool grew = false;   ///< Rows were added during that read, so it may not see the end.
    store::InstanceId after = 0;
    TimePoint began;
    TimePoint next;
    std::int64_t stored = 0;
    std::int64_t weight = 0;
  };
  struct Read {
    std::vector<store::Instance> rows;
    std::optional<store::Tally> total;
  };

  std::int64_t page_size() const { return std::max<std::int64_t>(settings_.window / 4, 1); }
  void read(int queue);
  void take(int queue, Read& read);

  const Settings& settings_;
  InstanceTable& table_;
  Host& host_;
  PerQueue<Scan> scans_;
};

}  // namespace covey::scheduler
