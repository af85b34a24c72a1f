#include "runtime/calls.h"

namespace covey::runtime {
namespace {

constexpr Duration store_retry_pause = std::chrono::milliseconds(200);
constexpr Duration slow_call = std::chrono::milliseconds(100);

}  // namespace

void StoreCallQueue::add(Kind kind, StoreCall call, StoreDone done) {
  waiting_.at(static_cast<std::size_t>(kind)).emplace_back(std::move(call), std::move(done));
  start_next();
}

// NOLINTNEXTLINE(misc-no-recursion): the next call is started from the loop
void StoreCallQueue::start_next() {
  if (running_ == limit_ || (waiting_[0].empty() && waiting_[1].empty())) return;
  if (const Duration left = last_start_ + slow_call - host_.now();
      running_ > 0 && left > Duration()) {
    if (std::exchange(timer_set_, true)) return;
    return host_.after(left, [this] {
      timer_set_ = false;
      start_next();
    });
  }
  if (!waiting_.at(1 - turn_).empty()) turn_ = 1 - turn_;
  auto& waiting = waiting_.at(turn_);
  auto [call, done] = std::move(waiting.front());
  waiting.pop_front();
  ++running_;
  last_start_ = host_.now();
  host_.with_store(Lane::unordered, std::move(call),
                   [this, report = std::move(done)](const StoreResult& result) {
                     --running_;
                     start_next();
                     report(result);
                   });
}

void Calls::run(Action work, Action done, AtStop at_stop) {
  ++under_way_;
  host_.execute(
      std::move(work),
      [this, alive = std::weak_ptr(alive_), done = std::move(done)] {
        if (alive.expired()) return;
        --under_way_;
        done();
      },
      at_stop);
}

// NOLINTNEXTLINE(misc-no-recursion): each repeat is made from the loop
void Calls::repeat_until_done(StoreCallQueue::Kind kind, const std::shared_ptr<StoreCall>& call,
                              Action done) {
  ++under_way_;
  const std::weak_ptr alive(alive_);
  queue_.add(
      kind, [call](store::Store& store) { (*call)(store); },
      [this, alive, kind, call, done = std::move(done)](const StoreResult& result) {
        if (alive.expired()) return;
        // A fenced call is not reported. The object that made it learns of the lost lock by itself,
        // and is then destroyed, which ends the retries.
        report_(result.kind == StoreResult::Kind::fenced ? std::string() : result.error);
        if (result.ok()) {
          --under_way_;
          return done();
        }
        host_.after(store_retry_pause, [this, alive, kind, call, done] {
          if (alive.expired()) return;
          --under_way_;
          repeat_until_done(kind, call, done);
        });
      });
}

}  // namespace covey::runtime
