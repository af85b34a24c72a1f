#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "transports/loop.h"

// What transports are built from. Each may be destroyed by its own callback, and none calls back
// afterwards.
namespace covey {

/// Owns a non-blocking descriptor and reports when it is ready. Transports make their own system
/// calls, since Asio has no batched datagram calls and cannot open a socket close-on-exec.
class Descriptor {
 public:
  Descriptor(Loop& loop, int descriptor);
  Descriptor(Descriptor&&) noexcept;
  Descriptor& operator=(Descriptor&&) noexcept;
  ~Descriptor();

  int get() const;
  /// Each calls back once. An error on the descriptor makes it ready.
  void when_readable(std::function<void()> action);
  void when_writable(std::function<void()> action);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// An action that, when requested, runs once as soon as the loop's current callback has returned.
class TurnEnd {
 public:
  TurnEnd(Loop& loop, std::function<void()> action) : loop_(loop), action_(std::move(action)) {}
  TurnEnd(const TurnEnd&) = delete;
  TurnEnd& operator=(const TurnEnd&) = delete;
  ~TurnEnd();

  void request();

 private:
  friend class Loop;
  Loop& loop_;
  std::function<void()> action_;
  bool requested_ = false;
};

/// A timer with at most one pending action.
class Alarm {
 public:
  explicit Alarm(Host& host) : host_(host) {}
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;
  ~Alarm() { stop(); }

  bool running() const { return id_ != TimerId{}; }

  void start(Duration delay, std::function<void()> action) {
    stop();
    id_ = host_.start_timer(delay, [this, due = std::move(action)] {
      id_ = {};
      due();
    });
  }

  void stop() {
    if (running()) host_.cancel_timer(std::exchange(id_, {}));
  }

 private:
  Host& host_;
  TimerId id_{};
};

/// Lets a callback find out whether the object that holds this still exists.
class Lifetime {
 public:
  std::weak_ptr<void> watch() const { return token_; }

 private:
  std::shared_ptr<char> token_ = std::make_shared<char>();
};

}  // namespace covey
