#pragma once

#include <sys/uio.h>

#include <deque>
#include <span>

#include "stack/wire.h"

namespace covey {

/// Frames that wait to be written to a byte stream, each after its length.
class FrameQueue {
 public:
  static constexpr std::size_t length_bytes = 4;

  bool empty() const { return entries_.empty(); }
  /// The memory that it holds, roughly.
  std::size_t bytes() const { return bytes_; }
  void push(Frame frame);
  /// Points `vectors` at the first unwritten bytes, and returns those that it used.
  std::span<iovec> gather(std::span<iovec> vectors);
  void consume(std::size_t written);

 private:
  struct Entry {
    char length[length_bytes];
    Frame frame;
  };

  std::deque<Entry> entries_;
  std::size_t bytes_ = 0;
  std::size_t written_ = 0;  ///< Of the first entry.
};

}  // namespace covey
