#pragma once

#include <cstdint>
#include <deque>

#include "covey/batch.h"
#include "stack/signals.h"

namespace covey {

namespace wire {
class SequencerHeader;
class SequencerHeader_Place;
}  // namespace wire

/// One multicast, with its place once it has one.
struct OrderEntry {
  /// The memory that keeping the entry takes. It includes a fixed part, so that many small entries
  /// fill a window too.
  std::size_t bytes() const { return 256 + batch.headers.size() + batch.body.size(); }

  OrderPlace place;
  std::uint64_t sequence = 0;  ///< Counts the multicasts of `batch.origin`.
  bool blank = false;          ///< Nothing to deliver.
  Batch batch;
};

/// Entries in order, and their size.
class OrderLog {
 public:
  void push(OrderEntry entry) {
    bytes_ += entry.bytes();
    entries_.push_back(std::move(entry));
  }

  OrderEntry pop() {
    bytes_ -= entries_.front().bytes();
    OrderEntry first = std::move(entries_.front());
    entries_.pop_front();
    return first;
  }

  template <typename Predicate>
  void drop_while(Predicate predicate) {
    while (!entries_.empty() && predicate(entries_.front())) pop();
  }

  const std::deque<OrderEntry>& entries() const { return entries_; }
  bool empty() const { return entries_.empty(); }
  std::size_t bytes() const { return bytes_; }

 private:
  std::deque<OrderEntry> entries_;
  std::size_t bytes_ = 0;
};

void encode(const OrderPlace& place, wire::SequencerHeader_Place& out);
OrderPlace decode(const wire::SequencerHeader_Place& place);

/// Writes into the header everything about the entry that its batch does not carry.
void encode(const OrderEntry& entry, wire::SequencerHeader& out);
OrderEntry decode(const wire::SequencerHeader& header, Batch&& carrier);

}  // namespace covey
