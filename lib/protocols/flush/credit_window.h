#pragma once

#include <deque>
#include <map>
#include <optional>

#include "protocols/flush/view_log.h"
#include "protocols/reliable/lowest.h"

namespace covey {

/// The sender's side of a stream: how far each receiver has delivered it, how much of that its
/// application has made room for, and the batches that wait for such room.
class CreditWindow {
 public:
  struct Receiver {
    StreamPosition delivered = 0;
    StreamPosition credit = 0;
    std::optional<TimePoint> blocking_since;
  };

  CreditWindow(std::size_t capacity, StreamPosition start) : capacity_(capacity), end_(start) {}

  /// It is owed what is sent from now on.
  void add_receiver(MemberId member);
  void remove_receiver(MemberId member);
  const std::map<MemberId, Receiver>& receivers() const { return receivers_; }

  void push(Batch&& batch);
  /// The next batch, with its place, if there is room for it.
  std::optional<StreamEntry> take_next();
  /// Whether to ask the receivers to confirm the batch that was just taken.
  bool take_ask();
  void drop_waiting();

  /// `paused` says that the receiver gives no credit.
  void acknowledge(MemberId member, StreamPosition position, bool paused);
  /// Counts all that was sent as delivered. The credit that receivers owe is still owed.
  void settle_all();
  /// Notes that the member's application keeps batches waiting, and returns for how long it has.
  std::optional<Duration> note_blocking(MemberId member, TimePoint now);

  StreamPosition end() const { return end_; }
  /// Every receiver has delivered all before this.
  StreamPosition stable() const { return least_delivered_.value_or(end_); }
  bool owed_credit() const { return least_credit_.value_or(end_) < end_; }
  bool blocked() const { return !waiting_.empty(); }
  /// The size of the bodies that wait.
  std::size_t waiting_bytes() const;

 private:
  bool full(StreamPosition credit) const { return end_ - credit >= capacity_; }

  std::size_t capacity_;
  StreamPosition end_;
  std::size_t unasked_ = 0;
  std::deque<Batch> waiting_;
  std::map<MemberId, Receiver> receivers_;
  Lowest least_delivered_;
  Lowest least_credit_;
};

}  // namespace covey
