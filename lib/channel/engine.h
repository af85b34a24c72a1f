#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "base/log_queue.h"
#include "channel/callbacks.h"
#include "channel/coordination/gateway.h"
#include "channel/flood_meter.h"
#include "channel/forks.h"
#include "channel/inbox.h"
#include "channel/messenger.h"
#include "channel/outboxes.h"
#include "channel/requests.h"
#include "stack/site_control.h"
#include "stack/stack.h"
#include "transports/loop_parts.h"

namespace covey {

/// Sits on top of a stack, and runs it on the loop thread. The public methods are thread-safe.
///
/// engine.cpp starts and stops the stack; engine_events.cpp handles what comes up from it;
/// engine_profile.cpp changes this member's metadata and role; engine_sites.cpp follows and
/// switches other sites, and pushes the state to them.
class Engine : private Application {
 public:
  explicit Engine(ChannelOptions options);

  /// The body of the loop thread. `started` gets the error that kept the stack from starting, or
  /// null; no other method may be called before that.
  void run(ResolvedStack resolved, const std::function<void(std::exception_ptr)>& started);

  /// Throws `Error` if no view comes.
  void connect(Duration timeout);
  /// Starts to leave, and wakes all who wait.
  void begin_close();
  /// Stops the loop at once, and tells neither the group nor the application.
  void abort();
  /// Returns once the stack is gone.
  void await_end();
  std::size_t undelivered_bytes() const { return undelivered_bytes_; }
  Status await_state(Duration timeout);

  /// Sends an event down from the loop.
  void post(Event event);
  /// Has `on_error` called, unless the callbacks are behind. The error must have been logged.
  void report(ErrorReport error);
  /// Fails the channel, without a word to the group.
  void fail_at_once(std::exception_ptr cause);

  Status set_metadata(Metadata metadata);
  Status set_eligible(bool eligible);
  Status resign();
  Status set_site_offline(const std::string& site, bool offline);
  std::vector<std::string> offline_sites() const;
  using PushDone = std::function<void(const std::string& failure)>;
  void push_state(const std::string& site, Duration timeout);
  void push_state(const std::string& site, Duration timeout, PushDone done);

  bool on_loop() const { return messenger_.on_loop(); }
  bool in_callback() const { return messenger_.in_callback(); }
  bool polls_here() const { return messenger_.polls_here(); }

  const ChannelOptions& options() const { return options_; }
  const Member& self() const { return self_; }
  std::shared_ptr<const View> view() const;
  Leadership leadership() const;
  std::exception_ptr failure() const;
  /// Once the channel has ended, only the last counters.
  Inspection inspect();
  /// Calls `on_error` with the failure, if that is still owed. No other callback may be running.
  void tell_failure();
  /// Once it returns, the application's `log` is not called again.
  void close_log() const;
  Inbox& inbox() { return inbox_; }
  Messenger& messenger() { return messenger_; }
  Forks& forks() { return forks_; }
  /// Null unless the stack has RAFT.
  const std::shared_ptr<coordination::Gateway>& gateway() const { return gateway_; }
  Loop& loop() { return loop_; }
  /// On the loop thread only.
  void count_dropped_unreliable() { ++dropped_unreliable_; }

 private:
  // All below run on the loop.
  void deliver(Batch&& batch) override;
  void notify(Event&& event) override;
  void install(const std::shared_ptr<const View>& view);
  void take_leader_status(const LeaderChange& status);
  void handle_signal(Event&& event);
  bool handle_site_signal(const Event& event);
  void end_push(const PushEnded& ended);
  bool handle_state_signal(const Event& event);
  void decline_requests(const Batch& undelivered);
  void enqueue(Inbox::Item&& item);
  void enqueue(std::function<void()> action, std::size_t bytes = 0);
  void report_pace();
  void flush();
  void gather_if_flooded(std::size_t taken_bytes);
  void leave(Duration linger);
  void report_stall();
  void check_remote_addressees();
  void report_failure();
  void add_to(Inspection& inspection) const override;
  void finish();
  void open_gateway();

  /// From any thread.
  void fail(std::exception_ptr cause);
  void run_item(const Inbox::Item& item);
  void wake(bool urgent);
  bool try_flush_here();
  void stop_sending();
  void stop_serving();
  /// Makes sure that requests to other sites end when their addressees have gone.
  void watch_remote_addressees();

  /// `ended` runs on the loop.
  void begin_push(const std::string& site, Duration timeout, PushDone ended);
  Snapshot take_snapshot(const SnapshotWanted& wanted);

  /// These need the lock. The first runs the callbacks meanwhile if the caller is the one that
  /// polls, and gives false if the deadline passes.
  bool wait_until(std::unique_lock<std::mutex>& lock, TimePoint deadline,
                  const std::function<bool()>& decided);
  bool leads_now() const;
  void post_profile();

  const bool application_logs_;
  const LogQueue log_queue_;
  const ChannelOptions options_;
  Loop loop_;
  Inbox inbox_;
  Callbacks callbacks_;
  Outboxes outboxes_;
  Requests requests_;
  Messenger messenger_;
  Forks forks_{loop_, options_.log, [this](Event&& event) {
                 if (stack_) stack_->send(std::move(event));
               }};
  // Set before `started` is called.
  Member self_;
  std::shared_ptr<coordination::Gateway> gateway_;
  bool flushes_ = false;
  /// No code of the application's runs in the stack, so it need not stay on the loop thread.
  bool may_leave_loop_ = false;

  // Only the thread that has the loop's turn uses these.
  std::unique_ptr<Stack> stack_;
  /// The delivery thread is woken once for everything that one turn of the loop brings, because
  /// each wake-up may take the core from the loop thread.
  TurnEnd announcement_{loop_, [this] { inbox_.announce(); }};
  std::vector<Batch> taken_;
  FloodMeter flood_meter_;
  bool gathering_ = false;
  Alarm gathering_alarm_{loop_};
  bool leaving_ = false;
  LeaderChange
      next_leader_status_;  ///< The latest, which may be of a view that has yet to come up.
  TimerId stall_timer_{};
  std::uint64_t stalls_ = 0;
  bool paused_ = false;
  bool flushing_ = false;
  bool answering_ = false;  ///< Callbacks on the loop are running, and a flush will follow.
  bool flush_due_ = false;
  std::uint64_t dropped_unreliable_ = 0;
  std::atomic<std::size_t> undelivered_bytes_ = 0;
  std::atomic<bool> failure_untold_ = false;
  std::atomic<bool> lead_offer_queued_ = false;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<const View> view_ = std::make_shared<const View>();
  LeaderChange leader_status_;
  Profile profile_{options_.metadata, options_.observer, options_.eligible && !options_.observer};
  SiteSwitches site_switches_;
  std::map<std::uint64_t, PushDone> pushes_;
  std::uint64_t push_requests_ = 0;
  bool profile_posted_ = false;
  std::uint64_t resigned_term_ = 0;
  Inspection inspection_;
  std::uint64_t inspections_asked_ = 0;
  std::uint64_t inspections_made_ = 0;
  std::exception_ptr failure_;
  /// Why this member cannot join a group that it has heard of. `connect` names this if it times
  /// out.
  std::string mismatch_;
  /// Why discovery last kept this member from founding a group. `connect` names this too.
  std::string search_obstacle_;
  bool watching_remotes_ = false;
  bool connect_called_ = false;
  bool state_current_ = false;
  bool closing_ = false;
  bool ended_ = false;
};

}  // namespace covey
