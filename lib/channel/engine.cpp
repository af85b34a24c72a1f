#include "channel/engine.h"

#include <fmt/core.h>
#include <unistd.h>

#include <tuple>

#include "channel/coordination/calls.h"
#include "channel/deadline.h"
#include "channel/waits.h"
#include "stack/profile.h"
#include "stack/signals.h"
#include "stack/wire_layers.h"

namespace covey {
namespace {

/// GMS bounds a leave by its own timeout; this one is for a layer that swallows the event.
constexpr Duration longest_leave = std::chrono::seconds(60);
/// How soon a caller that polls while it waits notices that its wait is over.
constexpr Duration poll_slice = std::chrono::milliseconds(20);
/// The site's master tells a newcomer of the other sites at once, unless it hangs.
constexpr Duration longest_wait_for_sites = std::chrono::seconds(2);
constexpr Duration remote_check_interval = std::chrono::milliseconds(500);

/// If the application has set neither `log` nor `on_error`, errors go to standard error, so that
/// they are not missed.
LogSink sink_for(const ChannelOptions& options) {
  if (options.log || options.on_error) return options.log;
  return [cluster = options.cluster](LogLevel level, std::string_view text) {
    if (level != LogLevel::error) return;
    // This bypasses stdio, because a blocked write would hold stdio's lock while the program exits.
    const std::string line = fmt::format("covey: {}: {}\n", cluster, text);
    std::ignore = write(STDERR_FILENO, line.data(), line.size());
  };
}

ChannelOptions logging_to(const LogQueue& queue, ChannelOptions options) {
  const LogLevel least = options.log ? LogLevel::debug : LogLevel::error;
  options.log = [queue, least](LogLevel level, std::string_view text) {
    if (level >= least) queue.write(level, text);
  };
  return options;
}

ErrorReport fatal_report(const std::exception_ptr& cause) {
  return {"the channel has failed: " + text_of(cause), cause, true};
}

[[noreturn]] void throw_in_context(const std::string& context, const std::exception_ptr& cause) {
  try {
    std::rethrow_exception(cause);
  } catch (const ConfigError& error) {
    throw ConfigError(fmt::format("{}: {}", context, error.what()));
  } catch (...) {
    throw Error(fmt::format("{}: {}", context, text_of(cause)));
  }
}

}  // namespace

Engine::Engine(ChannelOptions options)
    : application_logs_(options.log != nullptr),
      log_queue_(sink_for(options)),
      options_(logging_to(log_queue_, std::move(options))),
      inbox_(
          options_.delivery, [this](const Inbox::Item& item) { run_item(item); },
          [this] { loop_.post([this] { report_pace(); }); }),
      callbacks_(options_, inbox_, [this] { return leadership(); }),
      outboxes_([this](bool urgent) { wake(urgent); }),
      messenger_({loop_, inbox_, callbacks_, outboxes_, requests_,
                  [this](Inbox::Item&& item) { enqueue(std::move(item)); },
                  [](std::function<void()> action) { return action; },
                  [this] { watch_remote_addressees(); }},
                 options_.delivery) {}

void Engine::run(ResolvedStack resolved, const std::function<void(std::exception_ptr)>& started) {
  forks_.start(resolved);
  flushes_ = has_flush(resolved);
  const bool coordinates = resolved.find(Rank::raft) != nullptr;
  may_leave_loop_ =
      options_.delivery != Delivery::loop && resolved.find(Rank::as_written) == nullptr;
  try {
    StackIdentity identity{options_.cluster, options_.name, options_.metadata, options_.log};
    if (options_.on_other_cluster) {
      identity.on_other_cluster = [this](const Endpoint& source) {
        enqueue([this, source] {
          callbacks_.call("on_other_cluster", options_.on_other_cluster, source);
        });
      };
    }
    Application& application = *this;
    stack_ = std::make_unique<Stack>(loop_, std::move(resolved), std::move(identity), application);
    self_ = with_profile(stack_->self(), profile_, 0);
    messenger_.start(self_.id, std::this_thread::get_id());
    post(builtin_signal(profile_));
    if (coordinates) open_gateway();
    for (const Endpoint& peer : options_.peers) post(builtin_signal(Introduce{peer}));
    if (options_.on_state)
      post(builtin_signal(KeepState{static_cast<bool>(options_.choose_state)}));
  } catch (...) {
    stack_.reset();
    started(std::current_exception());
    return;
  }
  started(nullptr);
  try {
    loop_.run();
  } catch (...) {
    fail(std::current_exception());
  }
  finish();
}

void Engine::open_gateway() {
  const auto run_watch = [this](std::function<void()> action, std::size_t bytes) {
    enqueue([this, due = std::move(action)] { callbacks_.call("of a watch", due); }, bytes);
  };
  const auto log_and_report = [this](ErrorReport error) {
    options_.log(LogLevel::error, error.text);
    report(std::move(error));
  };
  gateway_ = std::make_shared<coordination::Gateway>(
      coordination::ChannelHooks{std::bind_front(&Engine::post, this),
                                 std::bind_front(&Engine::on_loop, this), run_watch,
                                 log_and_report},
      options_.state_machine);
}

void Engine::run_item(const Inbox::Item& item) {
  const CallbackScope scope(this, &loop_);
  try {
    callbacks_.check_lead();
    item.action ? item.action() : callbacks_.deliver(item.batch);
  } catch (...) {
    // Exceptions from callbacks are caught earlier, so this one means that the application has
    // missed an event.
    fail_at_once(std::current_exception());
  }
}

void Engine::fail_at_once(std::exception_ptr cause) {
  fail(std::move(cause));
  loop_.stop();
}

/// It allocates nothing, since the cause may be a lack of memory.
void Engine::fail(std::exception_ptr cause) {
  const std::lock_guard lock(mutex_);
  if (!failure_) failure_ = std::move(cause);
  leader_status_ = {};
  changed_.notify_all();
}

void Engine::finish() {
  Inspection last;
  try {
    Inspection whole = stack_->inspect();
    last.counters = std::move(whole.counters);
    last.gauges = std::move(whole.gauges);
  } catch (const std::bad_alloc&) {
    fail(std::current_exception());
  }
  // The lead is given up before the sockets close, because their closing tells the others that they
  // may elect a new leader.
  stop_sending();
  stack_.reset();
  {
    const std::lock_guard lock(mutex_);
    inspection_ = std::move(last);
    failure_untold_ = failure_ && !view_->members.empty();
    ended_ = true;
    changed_.notify_all();
  }
  try {
    requests_.close();
    failure() ? report_failure() : inbox_.close();
    failure() ? forks_.fail_all(view(), fatal_report(failure())) : forks_.close_all();
  } catch (const std::bad_alloc&) {
    inbox_.close();  // `failure` still tells.
  }
  forks_.clear();
}

/// The application gets what had arrived, then a view of itself alone, and then the cause.
void Engine::report_failure() {
  const std::exception_ptr cause = failure();
  const auto last = view();
  // The failure happened in `connect`, which throws the cause itself.
  if (last->members.empty()) return inbox_.close();
  auto alone =
      std::make_shared<View>(View{{last->id.number + 1, self_.id}, {*last->find(self_.id)}});
  for (const Member& member : last->members) {
    if (member.id != self_.id) alone->departed.push_back({member, LeaveReason::separated});
  }
  if (flushes_) alone->transitional = {self_.id};
  options_.log(LogLevel::error, fatal_report(cause).text);
  if (!alone->departed.empty()) {
    const std::lock_guard lock(mutex_);
    view_ = alone;
  }
  inbox_.push({.action = [this, alone] {
    if (!alone->departed.empty()) callbacks_.install(alone);
    tell_failure();
    inbox_.close();
  }});
  inbox_.announce();
}

void Engine::tell_failure() {
  if (failure_untold_.exchange(false)) callbacks_.report(fatal_report(failure()));
}

void Engine::close_log() const {
  // Covey's own sink uses nothing of the application's, so it may stay blocked.
  application_logs_ ? log_queue_.close() : void(log_queue_.flush(std::chrono::seconds(1)));
}

void Engine::connect(Duration timeout) {
  if (on_loop()) throw Error("connect was called on the channel's own thread");
  std::unique_lock lock(mutex_);
  if (closing_ && !failure_) throw Error("the channel is closed");
  if (std::exchange(connect_called_, true)) throw Error("connect was called twice");
  post(Connect{options_.quorum, options_.join_only});
  const TimePoint deadline = deadline_after(timeout);
  changed_.wait_until(lock, deadline,
                      [&] { return !view_->members.empty() || closing_ || failure_; });
  if (!view_->members.empty()) {
    changed_.wait_until(lock, std::min(deadline, deadline_after(longest_wait_for_sites)),
                        [&] { return !site_switches_.provisional || closing_ || failure_; });
    return;
  }
  std::exception_ptr cause = failure_;
  std::string late =
      fmt::format("no {} within {:g} s", options_.join_only ? "group took this member in" : "view",
                  std::chrono::duration<double>(timeout).count());
  if (!search_obstacle_.empty()) late += "; " + search_obstacle_;
  if (!cause && closing_) cause = std::make_exception_ptr(Error("the channel was closed"));
  if (!cause && mismatch_.empty()) cause = std::make_exception_ptr(Error(late));
  if (!cause) cause = std::make_exception_ptr(ConfigError(late + "; " + mismatch_));
  lock.unlock();
  begin_close();
  throw_in_context("cannot join " + options_.cluster, cause);
}

void Engine::stop_sending() {
  outboxes_.close();
  forks_.stop_sending();
  if (gateway_) gateway_->stop(true);
  const std::lock_guard lock(mutex_);
  closing_ = true;
  leader_status_ = {};
  changed_.notify_all();
}

void Engine::stop_serving() {
  inbox_.close();
  stop_sending();
  requests_.close();
  // After a failure the forks stay open until they have been told of it.
  if (!failure()) forks_.close_all();
}

void Engine::begin_close() {
  if (gateway_) gateway_->close();
  stop_serving();
  loop_.post([this] { leave(options_.linger); });
}

void Engine::abort() {
  if (gateway_) gateway_->stop(false);
  stop_serving();
  loop_.stop();
}

void Engine::await_end() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return ended_; });
}

/// The layers wait for the last messages to arrive, because only they know what has been
/// acknowledged.
void Engine::leave(Duration linger) {
  if (std::exchange(leaving_, true)) return;
  if (view()->members.empty() && !failure()) {
    loop_.stop();
    return;
  }
  report_pace();
  outboxes_.take(taken_, true);
  for (Batch& batch : std::exchange(taken_, {})) stack_->send(std::move(batch));
  const TimePoint deadline = deadline_after(linger);
  loop_.start_timer(std::max(deadline - loop_.now(), Duration{}) + longest_leave,
                    [this] { loop_.stop(); });
  stack_->send(Leave{deadline});
}

Status Engine::await_state(Duration timeout) {
  const TimePoint deadline = deadline_after(timeout);
  std::unique_lock lock(mutex_);
  const auto decided = [&] { return closing_ || state_current_ || !options_.on_state; };
  if (!decided() && in_callback()) return Status::would_deadlock;
  if (!wait_until(lock, deadline, decided)) return Status::timed_out;
  return closing_ ? Status::closed : Status::ok;
}

bool Engine::wait_until(std::unique_lock<std::mutex>& lock, TimePoint deadline,
                        const std::function<bool()>& decided) {
  if (options_.delivery == Delivery::polled && (polls_here() || inbox_.never_ran())) {
    for (bool more = true; more && !decided(); lock.lock()) {
      lock.unlock();
      const Status status = inbox_.run(std::min(deadline, Clock::now() + poll_slice));
      more = status != Status::closed && Clock::now() < deadline;
    }
  }
  return changed_.wait_until(lock, deadline, decided);
}

void Engine::post(Event event) {
  loop_.post([this, event = std::move(event)]() mutable { stack_->send(std::move(event)); });
}

void Engine::wake(bool urgent) {
  if (on_loop() && answering_) {
    flush_due_ = true;
  } else if (!urgent || !try_flush_here()) {
    loop_.post([this] { flush(); });
  }
}

bool Engine::try_flush_here() {
  if (!may_leave_loop_ || on_loop()) return false;
  try {
    return loop_.try_turn([this] { flush(); });
  } catch (...) {
    fail_at_once(std::current_exception());
    return true;
  }
}

void Engine::flush() {
  flushing_ = true;
  outboxes_.take(taken_);
  std::size_t bytes = 0;
  for (Batch& batch : taken_) {
    bytes += batch.body.size();
    stack_->send(std::move(batch));
  }
  taken_.clear();
  flushing_ = false;
  if (options_.delivery != Delivery::loop) gather_if_flooded(bytes);
}

void Engine::gather_if_flooded(std::size_t taken_bytes) {
  const bool flooding = flood_meter_.note(taken_bytes, loop_.now());
  // The alarm rings once more after a flood, and takes what has gathered until then.
  if ((flooding || gathering_) && !gathering_alarm_.running()) {
    gathering_alarm_.start(FloodMeter::gathering_time, [this] { flush(); });
  }
  if (flooding != std::exchange(gathering_, flooding)) outboxes_.set_gathering(flooding);
}

void Engine::watch_remote_addressees() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(watching_remotes_, true)) return;
  loop_.post(
      [this] { loop_.start_timer(remote_check_interval, [this] { check_remote_addressees(); }); });
}

/// Sites do not share their views, so only asking shows that a member of another has gone.
void Engine::check_remote_addressees() {
  {
    const std::lock_guard lock(mutex_);
    watching_remotes_ = false;
  }
  const auto addressees = requests_.remote_addressees();
  for (const auto& [member, site] : addressees)
    stack_->send(builtin_signal(CheckRemoteMember{member, site}));
  if (!addressees.empty()) watch_remote_addressees();
}

std::shared_ptr<const View> Engine::view() const {
  const std::lock_guard lock(mutex_);
  return view_;
}

Leadership Engine::leadership() const {
  const std::lock_guard lock(mutex_);
  if (leader_status_.term == 0) return {leader_status_.leader};
  return leads_now() ? Leadership{self_.id, true, leader_status_.term} : Leadership{};
}

std::exception_ptr Engine::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

void Engine::add_to(Inspection& inspection) const {
  inspection.leader = leadership().leader;
  inspection.behind = paused_;
  auto& counters = inspection.counters;
  counters["CHANNEL.malformed_batches"] = callbacks_.malformed();
  counters["CHANNEL.callback_exceptions"] = callbacks_.exceptions();
  counters["CHANNEL.blocked_by_self"] = stalls_;
  counters["CHANNEL.unreliable_dropped"] = dropped_unreliable_;
  counters["CHANNEL.unopened_fork_batches"] = forks_.unopened_batches();
}

Inspection Engine::inspect() {
  if (on_loop() && stack_) return stack_->inspect();
  std::unique_lock lock(mutex_);
  if (ended_ || on_loop()) return inspection_;
  const std::uint64_t wanted = ++inspections_asked_;
  loop_.post([this, wanted] {
    Inspection made = stack_->inspect();
    const std::lock_guard inner(mutex_);
    inspection_ = std::move(made);
    inspections_made_ = wanted;
    changed_.notify_all();
  });
  changed_.wait(lock, [&] { return ended_ || inspections_made_ >= wanted; });
  return inspection_;
}

}  // namespace covey
