#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <optional>

#include "channel/inbox.h"
#include "covey/channel.h"
#include "stack/signals.h"

namespace covey {

/// Turns what the stack delivered into calls of the application's functions. Used from the inbox's
/// items only. No callback's exception gets out, and no call starts once the inbox is closed.
class Callbacks {
 public:
  /// `leadership` returns who leads at the instant of the call. `fork` is empty for the main
  /// channel.
  Callbacks(const ChannelOptions& options, const Inbox& inbox,
            std::function<Leadership()> leadership, std::string fork = {})
      : options_(options),
        inbox_(inbox),
        leadership_(std::move(leadership)),
        fork_(std::move(fork)) {}

  void deliver(const Batch& batch);
  void install(std::shared_ptr<const View> view);
  void suspect(const Suspicion& suspicion);
  /// Calls `on_deposed` if the lead that the application was told of has ended.
  void check_lead();
  /// Calls `on_elected` if this member still leads in that term, and has not been told.
  void offer_lead(std::uint64_t term);

  StateGiven give_state(std::uint64_t transfer);
  void drop_state_source() { source_ = nullptr; }
  /// Passes a part of a state to the application. Returns the result of the transfer once that is
  /// known.
  std::optional<StateTaken> take_state(const StateReceived& received);
  void note_state_current() { holds_state_ = true; }
  StateSummary summarize_state(std::uint64_t request);
  StateChosen choose_state(const ChoiceWanted& wanted);

  /// Calls `callback` if it is set. False if it threw.
  template <typename Callback, typename... Arguments>
  bool call(const char* name, const Callback& callback, Arguments&&... arguments) {
    if (!callback || inbox_.closed()) return true;
    try {
      callback(std::forward<Arguments>(arguments)...);
      return true;
    } catch (...) {
      report_exception(name);
      return false;
    }
  }
  void report(const ErrorReport& error);

  /// These two are thread-safe. The first counts batches that ended in no whole message.
  std::uint64_t malformed() const { return malformed_; }
  std::uint64_t exceptions() const { return exceptions_; }

 private:
  /// Returns null unless the id belongs to a member of the view, or to one that left recently.
  const Member* known(MemberId id) const;
  void report_exception(const char* name);

  const ChannelOptions& options_;
  const Inbox& inbox_;
  const std::function<Leadership()> leadership_;
  const std::string fork_;
  std::shared_ptr<const View> view_;
  /// Newest first: total order and state transfer can deliver a message after its sender has left.
  std::deque<Member> departed_;
  std::uint64_t told_term_ = 0;  ///< Not zero between `on_elected` and `on_deposed`.
  StateSource source_;
  std::uint64_t transfer_ = 0;
  std::uint64_t failed_transfer_ = 0;
  bool holds_state_ = false;
  std::atomic<std::uint64_t> malformed_ = 0;
  std::atomic<std::uint64_t> exceptions_ = 0;
};

/// Returns the exception's message.
std::string text_of(const std::exception_ptr& exception);

}  // namespace covey
