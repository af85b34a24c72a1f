#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <memory>

#include "channel/inbox.h"
#include "covey/channel.h"
#include "stack/application_signals.h"

namespace covey {

/// Turns what the stack delivered into calls of the application's functions. Used from the inbox's
/// items only. Nothing here throws, and no call starts once the inbox is closed.
class Callbacks {
 public:
  Callbacks(const ChannelOptions& options, const Inbox& inbox) : options_(options), inbox_(inbox) {}

  void deliver(const Batch& batch);
  void install(std::shared_ptr<const View> view, const Leadership& leadership);
  void suspect(const Suspicion& suspicion);
  StateGiven give_state(std::uint64_t transfer);
  void drop_state_source() { source_ = nullptr; }
  void take_state(const StateReceived& received);

  /// Calls `callback` if it is set. False if it threw.
  template <typename Callback, typename... Arguments>
  bool call(const char* name, const Callback& callback, Arguments&&... arguments) const {
    if (!callback || inbox_.closed()) return true;
    try {
      callback(std::forward<Arguments>(arguments)...);
      return true;
    } catch (...) {
      report_exception(name);
      return false;
    }
  }

  /// Batches that ended in something other than a whole message. Thread-safe.
  std::uint64_t malformed() const { return malformed_; }

 private:
  /// Null if it is neither a member nor left of late.
  const Member* known(MemberId id) const;
  void report_exception(const char* name) const;

  const ChannelOptions& options_;
  const Inbox& inbox_;
  std::shared_ptr<const View> view_;
  /// Newest first: total order and state transfer can deliver a message after its sender has left.
  std::deque<Member> departed_;
  Leadership leadership_;
  StateSource source_;
  std::uint64_t transfer_ = 0;
  std::atomic<std::uint64_t> malformed_ = 0;
};

}  // namespace covey
