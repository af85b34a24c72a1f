#include <fmt/core.h>

#include "channel/engine.h"
#include "stack/signals.h"

namespace covey {
namespace {

constexpr Duration noteworthy_stall = std::chrono::seconds(2);

}  // namespace

void Engine::deliver(Batch&& batch) {
  if (batch.unreliable && paused_) {
    ++dropped_unreliable_;  // No window holds these back.
    return;
  }
  // Whatever callbacks on the loop send in answer goes out in this same turn of the loop. That does
  // not apply to answers to this member's own messages, where an endless exchange would never let
  // the turn end.
  const bool answer =
      options_.delivery == Delivery::loop && batch.origin != self_.id && !flushing_ && !leaving_;
  if (answer) answering_ = true;
  messenger_.receive(std::move(batch));
  if (!answer) return;
  answering_ = false;
  if (!std::exchange(flush_due_, false)) return;
  flush();
  loop_.poll_next();
}

/// Declines the requests in a batch that the application will never see. Their sender would
/// otherwise wait for this member until its deadline.
void Engine::decline_requests(const Batch& undelivered) {
  // A layer above may have changed such a body, or be relaying it for another sender.
  if (!undelivered.headers.empty()) return;
  std::string_view rest = undelivered.body.view();
  for (Record record; record.read(rest);) {
    if (record.kind != Record::Kind::request) continue;
    outboxes_.push(undelivered.origin, {Record::Kind::decline, record.request}, {},
                   Outboxes::WhenFull::overdraw);
  }
}

void Engine::report(ErrorReport error) {
  if (inbox_.behind()) return;
  loop_.post([this, error = std::move(error)] {
    enqueue([this, error] { callbacks_.report(error); }, error.text.size());
  });
}

void Engine::enqueue(std::function<void()> action, std::size_t bytes) {
  enqueue({{}, std::move(action), bytes});
}

void Engine::enqueue(Inbox::Item&& item) {
  inbox_.push(std::move(item));
  if (!stack_) return;
  if (options_.delivery != Delivery::loop) announcement_.request();
  report_pace();
}

void Engine::report_pace() {
  if (inbox_.behind() == paused_) return;
  paused_ = !paused_;
  outboxes_.set_behind(paused_);
  if (stall_timer_ != TimerId{}) loop_.cancel_timer(std::exchange(stall_timer_, {}));
  if (paused_) stall_timer_ = loop_.start_timer(noteworthy_stall, [this] { report_stall(); });
  stack_->send(Pause{paused_});
}

/// Warns that this member's callbacks are behind. Other members warn of that only if they are
/// sending to it.
void Engine::report_stall() {
  ++stalls_;
  options_.log(LogLevel::warning, "senders are waiting, as this member's own callbacks are behind");
  stall_timer_ = loop_.start_timer(5 * noteworthy_stall, [this] { report_stall(); });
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
  } else if (std::holds_alternative<Signal>(event)) {
    handle_signal(std::move(event));
  }
}

void Engine::install(const std::shared_ptr<const View>& view) {
  std::uint64_t term = 0;
  std::string mismatch;
  {
    // Under one lock, so that whoever sees the view can send to its members.
    const std::lock_guard lock(mutex_);
    if (failure_) return;
    outboxes_.set_members(*view, self_.id);
    requests_.admit(view);
    requests_.set_quorum(options_.quorum, next_leader_status_.quorate);
    forks_.set_quorate(next_leader_status_.quorate);
    forks_.admit(view);
    view_ = view;
    if (!closing_ && next_leader_status_.view == view->id) leader_status_ = next_leader_status_;
    term = leader_status_.term;
    mismatch = std::exchange(mismatch_, {});
    changed_.notify_all();
  }
  enqueue([this, view, term] {
    callbacks_.install(view);
    callbacks_.offer_lead(term);
  });
  requests_.release_departed();
  forks_.announce(view);
  if (mismatch.empty() || view->members.size() > 1) return;
  const std::string text =
      "this member has founded a group beside one that it cannot join: " + mismatch;
  options_.log(LogLevel::error, text);
  enqueue([this, text] { callbacks_.report({text, std::make_exception_ptr(ConfigError(text))}); });
}

/// A new leader becomes visible to the application together with its view. The end of this member's
/// own lead becomes visible at once.
void Engine::take_leader_status(const LeaderChange& status) {
  next_leader_status_ = status;
  std::unique_lock lock(mutex_);
  if (closing_ || failure_) return;
  const LeaderChange before = leader_status_;
  if (status.view == view_->id) {
    leader_status_ = status;
    requests_.set_quorum(options_.quorum, status.quorate);
    forks_.set_quorate(status.quorate);
  } else if (before.term != 0) {
    leader_status_ = status.term == before.term ? status : LeaderChange{};
  }
  const std::uint64_t term = leader_status_.term;
  const bool lapsed = before.term != 0 && before.until <= Clock::now();
  lock.unlock();
  if (term != before.term || lapsed) enqueue([this, term] { callbacks_.offer_lead(term); });
}

void Engine::handle_signal(Event&& event) {
  if (forks_.handle(event) || handle_state_signal(event) || handle_site_signal(event)) return;
  if (const auto* status = builtin_if<LeaderChange>(event)) {
    take_leader_status(*status);
  } else if (const auto* fatal = builtin_if<Fatal>(event)) {
    fail(fatal->misconfigured() ? std::make_exception_ptr(ConfigError(fatal->reason))
                                : std::make_exception_ptr(Error(fatal->reason)));
    stop_sending();
    loop_.post([this] { leave({}); });
  } else if (const auto* mismatch = builtin_if<Mismatch>(event)) {
    const std::lock_guard lock(mutex_);
    mismatch_ = mismatch->cause;
  } else if (const auto* search = builtin_if<Searching>(event)) {
    const std::lock_guard lock(mutex_);
    search_obstacle_ = search->obstacle.value_or("");
  } else if (const auto* lost = builtin_if<Undelivered>(event)) {
    // This is reported only while leaving. At other times, the view tells the application who has
    // missed messages.
    if (!leaving_ || lost->bytes == 0) return;
    options_.log(LogLevel::error,
                 fmt::format("closing gave up on {} bytes of messages that {} had not confirmed",
                             lost->bytes, lost->addressees));
    undelivered_bytes_ += lost->bytes;
  } else if (options_.on_signal && !std::get<Signal>(event).builtin) {
    enqueue([this, value = std::get<Signal>(std::move(event)).value] {
      callbacks_.call("on_signal", options_.on_signal, value);
    });
  }
}

bool Engine::handle_state_signal(const Event& event) {
  if (const auto* wanted = builtin_if<StateWanted>(event)) {
    enqueue([this, transfer = wanted->transfer] {
      StateGiven given = callbacks_.give_state(transfer);
      given.failed |= inbox_.closed();
      post(builtin_signal(std::move(given)));
    });
  } else if (builtin_if<StateUnwanted>(event) != nullptr) {
    enqueue([this] { callbacks_.drop_state_source(); });
  } else if (const auto* received = builtin_if<StateReceived>(event)) {
    const auto take = [this, copy = *received] {
      if (const auto taken = callbacks_.take_state(copy)) post(builtin_signal(*taken));
    };
    enqueue(take, received->part.size());
  } else if (const auto* covered = builtin_if<CoveredByState>(event)) {
    decline_requests(covered->batch);
  } else if (const auto* summary = builtin_if<SummaryWanted>(event)) {
    enqueue([this, request = summary->request] {
      post(builtin_signal(callbacks_.summarize_state(request)));
    });
  } else if (const auto* choice = builtin_if<ChoiceWanted>(event)) {
    enqueue([this, copy = *choice] { post(builtin_signal(callbacks_.choose_state(copy))); });
  } else if (const auto* state = builtin_if<StateCurrent>(event)) {
    enqueue([this, current = state->current] {
      if (current) callbacks_.note_state_current();
      const std::lock_guard lock(mutex_);
      state_current_ = current;
      changed_.notify_all();
    });
  } else {
    return false;
  }
  return true;
}

}  // namespace covey
