#pragma once

#include <map>
#include <optional>

#include "protocols/reliable/ack.h"

namespace covey {

/// Puts one sender's frames in order, and drops duplicates.
class ReceiveWindow {
 public:
  /// `delivered` is how far an earlier window on this sender got. `capacity` bounds what is held.
  ReceiveWindow(Sequence delivered, std::size_t capacity)
      : received_(delivered), consumed_(delivered), seen_(delivered), capacity_(capacity) {}

  /// Takes the frame if it is the next one, for the caller to deliver.
  bool take_if_next(const Span& span);
  /// Stores a frame that is not the next one. Returns whether it reveals a loss that the sender
  /// should be told of.
  bool hold(const Span& span, Batch&& batch);
  /// Returns the stored frame that is next in order, if there is one.
  std::optional<Batch> take_held();
  /// Stops waiting for the frames below `floor`, which the sender will not send to this member.
  void start_at(Sequence floor);

  void grant_credit() { consumed_ = received_; }
  bool owes_credit() const { return consumed_ < received_; }
  Sequence received() const { return received_; }
  Ack ack() const;

 private:
  struct Held {
    Span span;
    Batch batch;
  };

  void advance_to(Sequence sequence);

  bool synced_ = false;
  Sequence received_;
  Sequence consumed_;
  Sequence seen_;
  std::map<Sequence, Held> held_;  ///< By their first numbers. A run and its repairs may overlap.
  std::size_t held_bytes_ = 0;
  std::size_t capacity_;
};

}  // namespace covey
