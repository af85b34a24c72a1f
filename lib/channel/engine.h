#pragma once

#include <any>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "channel/callbacks.h"
#include "channel/inbox.h"
#include "channel/outboxes.h"
#include "channel/requests.h"
#include "stack/stack.h"
#include "transports/loop_parts.h"

namespace covey {

/// Stands on top of a stack and runs it on the loop thread. The public methods are thread-safe.
class Engine : private Application {
 public:
  using Counters = std::map<std::string, std::uint64_t>;

  /// `options.log` must be set.
  explicit Engine(ChannelOptions options);

  /// The body of the loop thread. `started` gets the error that kept the stack from starting, or
  /// null; no other method may be called before that.
  void run(ResolvedStack resolved, const std::function<void(std::exception_ptr)>& started);

  /// Throws `Error` if no view comes.
  void connect(Duration timeout);
  /// Starts to leave, and wakes all who wait.
  void begin_close();
  /// Returns once the stack is gone.
  void await_end();
  Status await_state(Duration timeout);

  /// Sends an event down from the loop.
  void post(Event event);
  /// Has `done` called as a callback.
  void complete(std::function<void(Replies)> done, Replies&& replies);

  bool on_loop() const { return std::this_thread::get_id() == loop_thread_; }
  /// The caller must not wait for the loop or for a callback.
  bool in_callback() const { return on_loop() || inbox_.running_here(); }

  const ChannelOptions& options() const { return options_; }
  const Member& self() const { return self_; }
  std::shared_ptr<const View> view() const;
  Leadership leadership() const;
  Counters counters();
  Outboxes& outboxes() { return outboxes_; }
  Requests& requests() { return requests_; }
  Inbox& inbox() { return inbox_; }
  /// Makes sure that the timer covers a request that was just opened.
  void watch_deadline(TimePoint deadline);

 private:
  enum class Phase { member, lingering, leaving };

  // All below run on the loop.
  void deliver(Batch&& batch) override;
  void notify(Event&& event) override;
  void install(const std::shared_ptr<const View>& view);
  void handle_signal(Event&& event);
  bool handle_state_signal(const Event& event);
  void take_replies(Batch& batch);
  void send_excuses(const Batch& undelivered);
  void enqueue(Inbox::Item&& item);
  void enqueue(std::function<void()> action, std::size_t bytes = 0);
  void report_pace();
  void flush();
  void expire_requests();
  void linger();
  void leave();
  Counters read_counters() const;
  void finish();

  /// From any thread.
  void wake();
  void stop_serving();

  const ChannelOptions options_;
  Loop loop_;
  Inbox inbox_;
  Callbacks callbacks_;
  Outboxes outboxes_;
  Requests requests_;
  // Set before `started` is called.
  std::thread::id loop_thread_;
  Member self_;

  // The loop's own.
  std::unique_ptr<Stack> stack_;
  /// One wake-up for all that a turn brings, since each may cost the loop its core.
  TurnEnd announcement_{loop_, [this] { inbox_.announce(); }};
  std::vector<Batch> taken_;
  Phase phase_ = Phase::member;
  TimerId request_timer_{};
  bool paused_ = false;
  bool flushing_ = false;
  bool answering_ = false;  ///< Callbacks on the loop are running, and a flush will follow.
  bool flush_due_ = false;
  std::uint64_t dropped_unreliable_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<const View> view_ = std::make_shared<const View>();
  Leadership leadership_;
  TimePoint request_timer_due_ = TimePoint::max();
  Counters counters_;
  std::uint64_t counters_asked_ = 0;
  std::uint64_t counters_read_ = 0;
  std::string failure_;
  bool connect_called_ = false;
  bool state_current_ = false;
  bool closing_ = false;
  bool ended_ = false;
};

}  // namespace covey
