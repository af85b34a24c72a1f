#pragma once

namespace covey {

// A callback of one channel may wait for another channel to close. These keep such waits from
// forming a circle. A channel is known by the address of its engine.

/// Marks the calling thread, while it exists, as running that channel's callbacks.
class CallbackScope {
 public:
  /// `loop` is what a channel shares with its forks.
  explicit CallbackScope(const void* channel, const void* loop = nullptr);
  CallbackScope(const CallbackScope&) = delete;
  CallbackScope& operator=(const CallbackScope&) = delete;
  ~CallbackScope();

  /// Whether the calling thread is in a callback of the channel with that loop, or of a fork of it.
  static bool is_on(const void* loop);

 private:
  friend class CloseWait;
  const void* channel_;
  const void* loop_;
  const CallbackScope* outer_;  ///< A callback may poll another channel.
};

/// Records, while it exists, that the calling thread waits for that channel's callbacks to end.
class CloseWait {
 public:
  explicit CloseWait(const void* channel);
  CloseWait(const CloseWait&) = delete;
  CloseWait& operator=(const CloseWait&) = delete;
  ~CloseWait();

  /// Whether one of those callbacks is itself waiting for the caller's, in which case waiting would
  /// deadlock.
  bool would_deadlock() const { return would_deadlock_; }

 private:
  bool would_deadlock_ = false;
};

}  // namespace covey
