#include "runtime/calls.h"

namespace covey::runtime {
namespace {

constexpr Duration store_retry_pause = std::chrono::milliseconds(200);

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): each repeat is made from the loop
void Calls::repeat_until_done(const std::shared_ptr<StoreCall>& call, Action done) {
  ++under_way_;
  const std::weak_ptr alive(alive_);
  host_.with_store(
      Lane::unordered, [call](store::Store& store) { (*call)(store); },
      [this, alive, call, done = std::move(done)](const StoreResult& result) {
        if (alive.expired()) return;
        // A fenced call is not reported. The object that made it learns of the lost lock by itself,
        // and is then destroyed, which ends the retries.
        report_(result.kind == StoreResult::Kind::fenced ? std::string() : result.error);
        if (result.ok()) {
          --under_way_;
          return done();
        }
        host_.after(store_retry_pause, [this, alive, call, done] {
          if (alive.expired()) return;
          --under_way_;
          repeat_until_done(call, done);
        });
      });
}

}  // namespace covey::runtime
