#include "channel/waits.h"

#include <map>
#include <mutex>

namespace covey {
namespace {

thread_local const CallbackScope* innermost_scope = nullptr;

struct WaitTable {
  /// Never destroyed: a channel may be closed while the process exits.
  static WaitTable& instance() {
    static auto* table = new WaitTable;
    return *table;
  }

  std::mutex mutex;
  /// Maps each channel whose callback is waiting to the channel that it waits for. It never
  /// contains a cycle.
  std::map<const void*, const void*> waits;
};

}  // namespace

CallbackScope::CallbackScope(const void* channel, const void* loop)
    : channel_(channel), loop_(loop), outer_(innermost_scope) {
  innermost_scope = this;
}

CallbackScope::~CallbackScope() {
  innermost_scope = outer_;
}

bool CallbackScope::is_on(const void* loop) {
  const CallbackScope* scope = innermost_scope;
  while (scope != nullptr && scope->loop_ != loop) scope = scope->outer_;
  return scope != nullptr;
}

CloseWait::CloseWait(const void* channel) {
  WaitTable& table = WaitTable::instance();
  const std::lock_guard lock(table.mutex);
  for (const void* awaited = channel; awaited != nullptr && !would_deadlock_;) {
    for (const auto* scope = innermost_scope; scope != nullptr; scope = scope->outer_) {
      would_deadlock_ |= scope->channel_ == awaited;
    }
    const auto next = table.waits.find(awaited);
    awaited = next != table.waits.end() ? next->second : nullptr;
  }
  if (would_deadlock_) return;
  for (const auto* scope = innermost_scope; scope != nullptr; scope = scope->outer_) {
    table.waits[scope->channel_] = channel;
  }
}

CloseWait::~CloseWait() {
  WaitTable& table = WaitTable::instance();
  const std::lock_guard lock(table.mutex);
  for (const auto* scope = innermost_scope; scope != nullptr; scope = scope->outer_) {
    table.waits.erase(scope->channel_);
  }
}

}  // namespace covey
