#pragma once

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "runtime/host.h"

namespace covey::runtime {

/// Runs unordered store calls one at a time, since each needs a thread and a connection. Only
/// beside a slow call does it start another, up to `limit`. It must outlive the calls that it has
/// been given.
class StoreCallQueue {
 public:
  /// The two kinds take turns, so that no number of routine calls holds the others up for long.
  enum class Kind { urgent, routine };

  StoreCallQueue(Host& host, int limit) : host_(host), limit_(limit) {}
  StoreCallQueue(const StoreCallQueue&) = delete;
  StoreCallQueue& operator=(const StoreCallQueue&) = delete;

  Host& host() const { return host_; }
  void add(Kind kind, StoreCall call, StoreDone done);

 private:
  void start_next();

  Host& host_;
  const int limit_;
  int running_ = 0;
  TimePoint last_start_;
  bool timer_set_ = false;
  std::array<std::deque<std::pair<StoreCall, StoreDone>>, 2> waiting_;  ///< By kind.
  std::size_t turn_ = 0;  ///< The kind of the call that was started last.
};

/// Tracks the store calls and worker tasks that one object has started from the event loop. No
/// callback runs once this is destroyed, so that object may be destroyed at any time.
class Calls {
 public:
  /// `report` gets the error of each attempt at the store that fails, and an empty text after one
  /// that works.
  Calls(StoreCallQueue& queue, std::function<void(const std::string&)> report)
      : queue_(queue), host_(queue.host()), report_(std::move(report)) {}
  Calls(const Calls&) = delete;
  Calls& operator=(const Calls&) = delete;

  bool idle() const { return under_way_ == 0; }

  /// Repeats `call` until the store takes it, and gives what it returns to `done`. So `call` must
  /// be safe to repeat, also after an attempt that took effect although it failed.
  template <typename Call, typename Done>
  void with_store(Call call, Done done, StoreCallQueue::Kind kind = StoreCallQueue::Kind::urgent) {
    using Value = std::invoke_result_t<Call&, store::Store&>;
    if constexpr (std::is_void_v<Value>) {
      repeat_until_done(kind, std::make_shared<StoreCall>(std::move(call)), std::move(done));
    } else {
      const auto value = std::make_shared<Value>();
      repeat_until_done(
          kind,
          std::make_shared<StoreCall>([value, call = std::move(call)](store::Store& store) mutable {
            *value = call(store);
          }),
          [value, done = std::move(done)]() mutable { done(std::move(*value)); });
    }
  }

  /// Has a worker thread run `work`, which must not throw, and gives what it returns to `done`.
  template <typename Work, typename Done>
  void execute(Work work, Done done, AtStop at_stop = AtStop::wait) {
    using Value = std::invoke_result_t<Work&>;
    if constexpr (std::is_void_v<Value>) {
      run(std::move(work), std::move(done), at_stop);
    } else {
      const auto value = std::make_shared<Value>();
      run([value, work = std::move(work)]() mutable { *value = work(); },
          [value, done = std::move(done)]() mutable { done(std::move(*value)); }, at_stop);
    }
  }

 private:
  void run(Action work, Action done, AtStop at_stop);
  void repeat_until_done(StoreCallQueue::Kind kind, const std::shared_ptr<StoreCall>& call,
                         Action done);

  StoreCallQueue& queue_;
  Host& host_;
  const std::function<void(const std::string&)> report_;
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  int under_way_ = 0;
};

}  // namespace covey::runtime
