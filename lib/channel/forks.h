#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "covey/channel.h"
#include "stack/rate_limit.h"
#include "stack/resolve.h"
#include "stack/signals.h"
#include "transports/loop.h"

namespace covey {

class ForkEngine;

/// The open forks of one channel, to which its engine passes views, batches and its own end.
/// Thread-safe, except where a method says otherwise.
class Forks {
 public:
  /// `send_down` is called on the loop thread.
  Forks(Loop& loop, const LogSink& log, std::function<void(Event&&)> send_down)
      : loop_(loop), log_(log), send_down_(std::move(send_down)) {}

  /// Notes whether the stack can carry forks. Call this before any other method.
  void start(const ResolvedStack& stack);

  /// Gives the fork the present view. Throws as the constructor of `Fork` does.
  void add(const std::shared_ptr<ForkEngine>& fork);
  /// Frees the fork's name, and has the loop send its last messages.
  void remove(const std::shared_ptr<ForkEngine>& fork);
  /// Makes all forks refuse further messages, and refuses new forks.
  void stop_sending();
  void close_all();

  // The rest are for the loop thread.

  /// Lets the forks send to the members of the view. `announce` then tells their applications.
  void admit(const std::shared_ptr<const View>& view);
  void announce(const std::shared_ptr<const View>& view);
  void set_quorate(bool quorate);
  /// False if the event is not for a fork.
  bool handle(const Event& event);
  /// The channel has failed, and holds only that view.
  void fail_all(const std::shared_ptr<const View>& view, const ErrorReport& cause);
  /// Lets go of all forks, each of which keeps the engine alive. The loop has stopped.
  void clear();
  void send_down(Event&& event) const { send_down_(std::move(event)); }
  /// Batches that were dropped, as their fork was not open.
  std::uint64_t unopened_batches() const { return unopened_batches_; }

 private:
  std::shared_ptr<ForkEngine> find(const std::string& name) const;
  /// The forks are called without the lock, since whatever they send may come back to `handle`.
  std::vector<std::shared_ptr<ForkEngine>> all() const;
  void set_flow(const ForkFlow& change);
  void send_last_messages();
  void decline(const ForkBatch& unopened);

  Loop& loop_;
  const LogSink& log_;
  const std::function<void(Event&&)> send_down_;
  std::string refusal_;  ///< Why the stack can carry no forks, if that is so.
  std::uint64_t unopened_batches_ = 0;
  RateLimit unopened_warning_;

  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<ForkEngine>> open_;
  std::deque<std::shared_ptr<ForkEngine>> closing_;  ///< The loop has yet to take their messages.
  /// For each name, the destinations that are blocked, and how much closed forks have left for
  /// each. Without that, a fork that is opened for each message would never wait.
  std::map<std::string, std::map<MemberId, std::size_t>> blocked_;
  std::shared_ptr<const View> view_;
  bool quorate_ = true;
  bool stopped_ = false;
};

}  // namespace covey
