#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "channel/callbacks.h"
#include "channel/inbox.h"
#include "channel/outboxes.h"
#include "channel/requests.h"
#include "channel/waits.h"
#include "transports/loop.h"

namespace covey {

/// The sends, requests and replies of a channel or a fork, as covey/channel.h describes them.
/// Thread-safe, except where a method says otherwise.
class Messenger {
 public:
  /// What the channel or fork provides.
  struct Owner {
    Loop& loop;
    Inbox& inbox;
    Callbacks& callbacks;
    Outboxes& outboxes;
    Requests& requests;
    /// Puts an item into the inbox, on the loop thread.
    std::function<void(Inbox::Item&&)> enqueue;
    /// Wraps an action for the loop, so that it does nothing if the owner is gone by then.
    std::function<std::function<void()>(std::function<void()>)> guard;
    /// Told of each request to another site. It may be empty.
    std::function<void()> on_remote_request;
  };

  /// `fork` is empty for the main channel.
  Messenger(Owner owner, Delivery delivery, std::string fork = {})
      : owner_(std::move(owner)), delivery_(delivery), fork_(std::move(fork)) {}

  /// Call this before any other method.
  void start(MemberId self, std::thread::id loop_thread) {
    self_ = self;
    loop_thread_ = loop_thread;
  }

  std::thread::id loop_thread() const { return loop_thread_; }
  bool on_loop() const { return std::this_thread::get_id() == loop_thread_; }
  /// Whether the calling thread is one that must not wait for the loop or for a callback.
  bool in_callback() const { return on_loop() || owner_.inbox.running_here(); }
  /// Whether the calling thread is the one that polls, so that no callback can run while it waits.
  bool polls_here() const { return delivery_ == Delivery::polled && owner_.inbox.ran_here_last(); }

  Status send(const Address& to, std::string_view data, const SendOptions& options) {
    return owner_.outboxes.push(to, {.data = data}, options, when_full(WhenFull::wait));
  }
  Status try_send(const Address& to, std::string_view data) {
    return owner_.outboxes.push(to, {.data = data}, {}, when_full(WhenFull::refuse));
  }
  Reply request(const Address& to, std::string_view data, Duration timeout);
  Status request(const Address& to, std::string_view data, Duration timeout,
                 std::function<void(Reply)> done);
  Replies request_group(std::string_view data, const GroupRequest& options);
  Status request_group(std::string_view data, const GroupRequest& options,
                       std::function<void(Replies)> done);
  Status reply(const ReplyTo& to, std::string_view data);
  Status poll(Duration timeout);

  /// On the loop thread, once the requests are closed.
  void stop_timer();
  /// On the loop thread: ends the requests that the batch answers, and queues its messages.
  void receive(Batch&& batch);

 private:
  using WhenFull = Outboxes::WhenFull;

  /// A callback of the channel or of any of its forks never waits, or one could hold up another.
  bool must_not_wait() const { return in_callback() || CallbackScope::is_on(&owner_.loop); }
  WhenFull when_full(WhenFull outside_callbacks) const {
    if (must_not_wait() || (polls_here() && owner_.inbox.behind())) return WhenFull::overdraw;
    const bool may_fall_behind = outside_callbacks == WhenFull::wait && polls_here();
    return may_fall_behind ? WhenFull::wait_until_behind : outside_callbacks;
  }
  Requests::Request group_request(const GroupRequest& options) const;
  Replies ask_and_wait(Requests::Request request, std::string_view data, Duration timeout);
  Status ask_later(Requests::Request request, std::string_view data, Duration timeout,
                   std::function<void(Replies)> done);
  Status ask(Requests::Request request, std::string_view data, Duration patience, WhenFull full,
             std::uint64_t& number);
  /// Arranges for `done` to run as one of the application's callbacks.
  void complete(std::function<void(Replies)> done, Replies&& replies);
  void take_replies(Batch& batch);
  /// Makes sure that the timer covers a request that was just opened.
  void watch_deadline(TimePoint deadline);
  void expire_requests();

  const Owner owner_;
  const Delivery delivery_;
  const std::string fork_;
  MemberId self_{};
  std::thread::id loop_thread_;
  TimerId timer_{};  ///< Only the loop uses it.
  std::mutex timer_mutex_;
  TimePoint timer_due_ = TimePoint::max();
};

}  // namespace covey
