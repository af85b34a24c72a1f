#include "channel/engine.h"

#include <fmt/core.h>

#include "channel/deadline.h"
#include "channel/election.h"
#include "protocols/state/state_transfer.h"
#include "stack/application_signals.h"
#include "stack/signals.h"
#include "stack/sites.h"

namespace covey {
namespace {

/// GMS bounds a leave by its own timeout; this one is for a layer that swallows the event.
constexpr Duration longest_leave = std::chrono::seconds(60);

}  // namespace

Engine::Engine(ChannelOptions options)
    : options_(std::move(options)),
      inbox_(
          options_.delivery, [this](const Batch& batch) { callbacks_.deliver(batch); },
          [this] { loop_.post([this] { report_pace(); }); }),
      callbacks_(options_, inbox_),
      outboxes_([this] { wake(); }) {}

void Engine::run(ResolvedStack resolved, const std::function<void(std::exception_ptr)>& started) {
  loop_thread_ = std::this_thread::get_id();
  try {
    StackIdentity identity{options_.cluster, options_.name, options_.metadata, options_.log};
    Application& application = *this;
    stack_ = std::make_unique<Stack>(loop_, std::move(resolved), std::move(identity), application);
    self_ = stack_->self();
    for (const Endpoint& peer : options_.peers) post(Signal{Introduce{peer}});
    if (options_.on_state) post(Signal{KeepState{}});
  } catch (...) {
    stack_.reset();
    started(std::current_exception());
    return;
  }
  started(nullptr);
  try {
    loop_.run();
  } catch (const std::exception& error) {
    options_.log(LogLevel::error, fmt::format("closing, because a layer threw: {}", error.what()));
    const std::lock_guard lock(mutex_);
    failure_ = error.what();
  }
  finish();
}

void Engine::finish() {
  stop_serving();
  Counters last = read_counters();
  stack_.reset();
  const std::lock_guard lock(mutex_);
  counters_ = std::move(last);
  ended_ = true;
  changed_.notify_all();
}

void Engine::connect(Duration timeout) {
  if (on_loop()) throw Error("connect was called on the channel's own thread");
  std::unique_lock lock(mutex_);
  if (closing_) throw Error("the channel is closed");
  if (std::exchange(connect_called_, true)) throw Error("connect was called twice");
  post(Connect{});
  changed_.wait_until(lock, deadline_after(timeout),
                      [&] { return !view_->members.empty() || closing_ || !failure_.empty(); });
  if (!view_->members.empty()) return;
  std::string cause = failure_;
  if (cause.empty()) {
    const double seconds = std::chrono::duration<double>(timeout).count();
    cause = closing_ ? "the channel was closed" : fmt::format("no view within {:g} s", seconds);
  }
  lock.unlock();
  begin_close();
  throw Error(fmt::format("cannot join {}: {}", options_.cluster, cause));
}

void Engine::stop_serving() {
  inbox_.close();
  outboxes_.close();
  requests_.close();
  const std::lock_guard lock(mutex_);
  closing_ = true;
  leadership_ = {};
  changed_.notify_all();
}

void Engine::begin_close() {
  stop_serving();
  loop_.post([this] { linger(); });
}

void Engine::await_end() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return ended_; });
}

void Engine::linger() {
  if (phase_ != Phase::member) return;
  phase_ = Phase::lingering;
  if (view()->members.empty()) {
    loop_.stop();
    return;
  }
  loop_.start_timer(deadline_after(options_.linger) - loop_.now(), [this] { leave(); });
  report_pace();
  flush();
}

void Engine::leave() {
  if (std::exchange(phase_, Phase::leaving) == Phase::leaving) return;
  outboxes_.take(taken_, true);
  for (Batch& batch : std::exchange(taken_, {})) stack_->send(std::move(batch));
  loop_.start_timer(longest_leave, [this] { loop_.stop(); });
  stack_->send(Leave{});
}

Status Engine::await_state(Duration timeout) {
  std::unique_lock lock(mutex_);
  const auto decided = [&] { return closing_ || state_current_ || !options_.on_state; };
  if (!decided() && in_callback()) return Status::would_deadlock;
  if (!changed_.wait_until(lock, deadline_after(timeout), decided)) return Status::timed_out;
  return closing_ ? Status::closed : Status::ok;
}

void Engine::post(Event event) {
  loop_.post([this, event = std::move(event)]() mutable { stack_->send(std::move(event)); });
}

void Engine::wake() {
  if (on_loop() && answering_) {
    flush_due_ = true;
  } else {
    loop_.post([this] { flush(); });
  }
}

void Engine::flush() {
  flushing_ = true;
  outboxes_.take(taken_);
  for (Batch& batch : taken_) stack_->send(std::move(batch));
  taken_.clear();
  flushing_ = false;
  if (phase_ == Phase::lingering && outboxes_.settled()) loop_.post([this] { leave(); });
}

void Engine::deliver(Batch&& batch) {
  if (batch.unreliable && paused_) {
    ++dropped_unreliable_;  // No window holds these back.
    return;
  }
  // What callbacks on the loop send in answer leaves in this same turn. Not so for this member's
  // own messages, where an endless exchange would never let the turn end.
  const bool answer = options_.delivery == Delivery::loop && batch.origin != self_.id &&
                      !flushing_ && phase_ == Phase::member;
  if (answer) answering_ = true;
  if (batch.destination != everyone && requests_.next_deadline()) take_replies(batch);
  if (!batch.body.empty()) enqueue({std::move(batch)});
  if (!answer) return;
  answering_ = false;
  if (std::exchange(flush_due_, false)) flush();
}

/// Replies are matched here, so that a caller who waits for one depends on no callback.
void Engine::take_replies(Batch& batch) {
  const MemberId from = batch.remote ? batch.remote->id : batch.origin;
  std::string_view rest = batch.body.view();
  for (Record record; record.read(rest);) {
    if (!record.responds()) continue;
    const Bytes whole = batch.body;
    const std::size_t end = whole.size() - rest.size();
    batch.body = whole.slice(0, end - record.size());
    if (!batch.body.empty()) enqueue({batch});
    record.kind == Record::Kind::reply ? requests_.answer(record.request, from, record.data)
                                       : requests_.excuse(record.request, from);
    batch.body = whole.slice(end);
  }
}

/// The sender of a group request would otherwise wait for this member until its deadline.
void Engine::send_excuses(const Batch& undelivered) {
  // A layer above may have changed such a body, or be relaying it for another sender.
  if (!undelivered.headers.empty()) return;
  std::string_view rest = undelivered.body.view();
  for (Record record; record.read(rest);) {
    if (record.kind != Record::Kind::request) continue;
    outboxes_.push(undelivered.origin, {Record::Kind::excuse, record.request}, {},
                   Outboxes::WhenFull::overdraw);
  }
}

void Engine::complete(std::function<void(Replies)> done, Replies&& replies) {
  if (inbox_.closed()) return;
  std::size_t bytes = 0;
  for (const Reply& reply : replies.replies) bytes += reply.data.size();
  enqueue(
      [this, done = std::move(done), replies = std::move(replies)]() mutable {
        callbacks_.call("of a request", done, std::move(replies));
      },
      bytes);
}

void Engine::enqueue(std::function<void()> action, std::size_t bytes) {
  enqueue({{}, std::move(action), bytes});
}

void Engine::enqueue(Inbox::Item&& item) {
  inbox_.push(std::move(item));
  if (options_.delivery != Delivery::loop) announcement_.request();
  report_pace();
}

void Engine::report_pace() {
  if (inbox_.behind() == paused_) return;
  paused_ = !paused_;
  outboxes_.set_behind(paused_);
  stack_->send(Pause{paused_});
}

void Engine::notify(Event&& event) {
  if (const auto* change = std::get_if<ViewChange>(&event)) {
    install(change->view);
  } else if (const auto* flow = std::get_if<Flow>(&event)) {
    outboxes_.set_blocked(flow->destination, flow->blocked);
  } else if (const auto* suspicion = std::get_if<Suspicion>(&event)) {
    enqueue([this, copy = *suspicion] { callbacks_.suspect(copy); });
  } else if (std::holds_alternative<Left>(event)) {
    loop_.stop();
  } else if (std::holds_alternative<Signal>(event) && !handle_state_signal(event)) {
    handle_signal(std::move(event));
  }
  if (phase_ == Phase::lingering) wake();
}

void Engine::install(const std::shared_ptr<const View>& view) {
  Leadership leadership;
  {
    // Under one lock, so that whoever sees the view can send to its members.
    const std::lock_guard lock(mutex_);
    outboxes_.set_members(*view, self_.id);
    requests_.admit(view);
    view_ = view;
    if (!closing_) leadership_ = next_leadership(leadership_, *view, self_.id, options_.quorum);
    leadership = leadership_;
    changed_.notify_all();
  }
  enqueue([this, view, leadership] { callbacks_.install(view, leadership); });
  requests_.release_departed();
}

void Engine::handle_signal(Event&& event) {
  if (const auto* change = signal_if<SitesChanged>(event)) {
    outboxes_.set_sites(change->sites);
    enqueue(
        [this, sites = change->sites] { callbacks_.call("on_sites", options_.on_sites, sites); });
    requests_.set_sites(change->sites);
  } else if (const auto* loss = signal_if<SiteLoss>(event)) {
    enqueue([this, site = loss->site] {
      callbacks_.call("on_site_loss", options_.on_site_loss, site);
    });
  } else if (const auto* refused = signal_if<JoinRefused>(event)) {
    const std::lock_guard lock(mutex_);
    failure_ = refused->reason;
    changed_.notify_all();
  } else if (options_.on_signal) {
    enqueue([this, value = std::get<Signal>(std::move(event)).value] {
      callbacks_.call("on_signal", options_.on_signal, value);
    });
  }
}

bool Engine::handle_state_signal(const Event& event) {
  if (const auto* wanted = signal_if<StateWanted>(event)) {
    enqueue([this, transfer = wanted->transfer] {
      StateGiven given = callbacks_.give_state(transfer);
      given.failed |= inbox_.closed();
      post(Signal{std::move(given)});
    });
  } else if (signal_if<StateUnwanted>(event) != nullptr) {
    enqueue([this] { callbacks_.drop_state_source(); });
  } else if (const auto* received = signal_if<StateReceived>(event)) {
    enqueue([this, copy = *received] { callbacks_.take_state(copy); }, received->part.size());
  } else if (const auto* covered = signal_if<CoveredByState>(event)) {
    send_excuses(covered->batch);
  } else if (const auto* state = signal_if<StateCurrent>(event)) {
    enqueue([this, current = state->current] {
      const std::lock_guard lock(mutex_);
      state_current_ = current;
      changed_.notify_all();
    });
  } else {
    return false;
  }
  return true;
}

void Engine::watch_deadline(TimePoint deadline) {
  const std::lock_guard lock(mutex_);
  if (deadline >= request_timer_due_) return;
  request_timer_due_ = deadline;
  loop_.post([this] { expire_requests(); });
}

void Engine::expire_requests() {
  requests_.expire(loop_.now());
  if (request_timer_ != TimerId{}) loop_.cancel_timer(std::exchange(request_timer_, {}));
  const std::lock_guard lock(mutex_);
  const auto next = requests_.next_deadline();
  request_timer_due_ = next.value_or(TimePoint::max());
  if (next) request_timer_ = loop_.start_timer(*next - loop_.now(), [this] { expire_requests(); });
}

std::shared_ptr<const View> Engine::view() const {
  const std::lock_guard lock(mutex_);
  return view_;
}

Leadership Engine::leadership() const {
  const std::lock_guard lock(mutex_);
  return leadership_;
}

Engine::Counters Engine::read_counters() const {
  Counters counters = stack_->counters();
  counters["CHANNEL.malformed_batches"] = callbacks_.malformed();
  counters["CHANNEL.unreliable_dropped"] = dropped_unreliable_;
  return counters;
}

Engine::Counters Engine::counters() {
  if (on_loop() && stack_) return read_counters();
  std::unique_lock lock(mutex_);
  if (ended_ || on_loop()) return counters_;
  const std::uint64_t reading = ++counters_asked_;
  loop_.post([this] {
    const std::lock_guard inner(mutex_);
    counters_ = read_counters();
    counters_read_ = counters_asked_;
    changed_.notify_all();
  });
  changed_.wait(lock, [&] { return ended_ || counters_read_ >= reading; });
  return counters_;
}

}  // namespace covey
