#include "agents/runner.h"

#include <fmt/core.h>

#include <algorithm>

#include "agents/engine.h"

namespace covey::agents {
namespace {

constexpr Duration refresh_interval = std::chrono::milliseconds(200);
constexpr Duration fingerprint_interval = std::chrono::seconds(1);
constexpr Duration wind_down_interval = std::chrono::milliseconds(20);

std::unique_ptr<Queue> make_queue(Context& context, Ledger& ledger, store::Store& store,
                                  Tables* tables) {
  if (context.settings.queue == "group") return make_group_queue(context, ledger);
  if (context.settings.queue != "store")
    return make_broker_queue(context, ledger, store.identity());
  if (tables == nullptr) throw ConfigError("the store queue needs SQLite or PostgreSQL");
  return make_store_queue(context, *tables);
}

std::string state_name(const State& state) {
  const Progress& progress = state.progress;
  if (state.paused) return "paused";
  if (progress.phase == Phase::running) return "running";
  if (progress.phase == Phase::replaying) return "replaying";
  const bool waits =
      progress.due || state.triggers > progress.served || state.replays > progress.replays_served;
  return waits ? "triggered" : "idle";
}

AgentStatus status_of(const State& state) {
  const Progress& progress = state.progress;
  AgentStatus status{.state = state_name(state),
                     .holder = state.holder,
                     .error = progress.error,
                     .passes = progress.passes,
                     .triggers = state.triggers,
                     .served = progress.served,
                     .faulted = progress.faulted,
                     .pending = progress.pending,
                     .failed = progress.failed,
                     .dead_letters = progress.dead_letters,
                     .last_key = progress.cursor,
                     .fetching = progress.fetching,
                     .posting = progress.posting,
                     .executing = progress.executing};
  status.done = std::max<std::int64_t>(
      progress.posted - progress.posted_before - progress.pending - progress.failed, 0);
  if (progress.last_fetch != WallTime()) status.last_fetch = progress.last_fetch;
  if (progress.next_trigger != WallTime()) status.next_trigger = progress.next_trigger;
  const std::chrono::duration<double> time = status.fetching + status.posting + status.executing;
  if (time.count() > 0) {
    status.rate = static_cast<double>(status.done) / time.count();
    const Duration longest = std::max({status.fetching, status.posting, status.executing});
    status.bottleneck = longest == status.fetching  ? "fetching"
                        : longest == status.posting ? "posting"
                                                    : "executing";
  }
  return status;
}

}  // namespace

Runner::Runner(AgentSettings settings, const EngineOptions& options, cluster::Cluster& cluster,
               store::Store& store, Tables* tables, std::shared_ptr<SqlAgent> sql)
    : context_{std::move(settings), cluster, options.log},
      lease_(options.lease),
      store_(store),
      ledger_(tables != nullptr ? make_sql_ledger(context_, *tables)
                                : make_memory_ledger(context_)),
      queue_(make_queue(context_, *ledger_, store, tables)),
      sql_(std::move(sql)),
      source_(context_, sql_),
      workers_(context_, *ledger_, *queue_, sql_.get()),
      trouble_(context_) {}

void Runner::start(const Presence* presence) {
  presence_ = presence;
  started_ = Clock::now();
  starting_ = context_.settings.trigger_on_start;
  workers_.start();
  thread_ = std::thread([this] { follow(); });
}

void Runner::leave(bool at_once) {
  if (at_once) context_.cancelled = true;
  context_.leaving = true;
  workers_.set_open(false);
}

void Runner::join() {
  ending_ = true;
  context_.bell->ring();
  if (thread_.joinable()) thread_.join();
}

void Runner::set_throttled(bool throttled) {
  throttled_ = throttled;
  open_or_close();
}

void Runner::receive(const std::string& from, Body body, const ReplyTo& reply_to) {
  if (const auto* nudge = std::get_if<Nudge>(&body); nudge != nullptr && nudge->state) {
    context_.state_changed = true;
    context_.bell->ring();
  } else if (const auto* order = std::get_if<Order>(&body)) {
    if (reply_to) ledger_->serve(*order, reply_to);
  } else if (auto* objection = std::get_if<Objection>(&body)) {
    const std::lock_guard lock(objection_mutex_);
    objection_ = std::move(*objection);
  } else {
    queue_->receive(from, std::move(body), reply_to);
  }
}

Answer Runner::order(const Order& order) {
  Answer answer = ledger_->ask(order);
  if (order.kind == Order::list) return answer;
  open_or_close();
  context_.nudge_others({true});
  receive({}, Nudge{true}, {});
  return answer;
}

AgentStatus Runner::status() const {
  AgentStatus status = status_of(ledger_->cached());
  status.id = context_.settings.id;
  status.queue = store::redact(context_.settings.queue);
  status.done_here = workers_.done();
  if (const std::string own = trouble_.text(); !own.empty()) status.error = own;
  if (status.error.empty()) status.error = other_queue_.text();
  if (status.error.empty()) status.error = workers_.trouble();
  return status;
}

void Runner::follow() {
  while (!ending_) {
    Duration patience = refresh_interval;
    try {
      patience = step();
      trouble_.clear();
    } catch (const store::Fenced&) {
      term_.reset();
      context_.log(LogLevel::warning, "the lock has passed to another node");
    } catch (const std::exception& error) {
      trouble_.report(error.what());
      context_.state_changed = true;
    }
    context_.bell->wait(patience);
  }
  try {
    resign();
  } catch (const std::exception& error) {
    context_.log(LogLevel::warning, std::string("the lock is left to expire: ") + error.what());
  }
  term_.reset();
}

Duration Runner::step() {
  if (to_unlock_ != 0) ledger_->unlock(to_unlock_);
  to_unlock_ = 0;
  if (context_.state_changed.exchange(false) || Clock::now() >= next_refresh_) {
    refresh();
    if (!term_) try_lock();
  }
  if (!term_) return next_refresh_ - Clock::now();
  if (state_.token != term_->token() || !ledger_->credible(context_.node(), term_->token())) {
    throw store::Fenced("the lock has been lost");
  }
  std::unique_lock lock(objection_mutex_);
  const std::optional<Objection> objection = objection_;
  lock.unlock();
  const std::optional<Duration> patience = term_->step(state_, objection);
  if (!patience) {
    to_unlock_ = term_->token();
    term_.reset();
  }
  return context_.state_changed || !patience ? Duration::zero() : *patience;
}

void Runner::refresh() {
  state_ = ledger_->load();
  next_refresh_ = Clock::now() + refresh_interval;
  if (sql_ && store_.shared() && Clock::now() >= next_fingerprint_) {
    sql_->claims().set_cluster(context_.settings.id, store_.fingerprint());
    next_fingerprint_ = Clock::now() + fingerprint_interval;
  }
  if (sql_ && !state_.progress.claim_name.empty()) {
    sql_->claims().set_cluster(context_.settings.id, state_.progress.claim_name);
  }
  compare_queues();
  informed_ = true;
  open_or_close();
}

void Runner::compare_queues() {
  const std::string& in_force = state_.progress.queue;
  const std::string own = context_.settings.queue_kind();
  if (state_.token == 0 || state_.holder == context_.node() || in_force.empty() ||
      in_force == own) {
    return other_queue_.clear();
  }
  other_queue_.report(fmt::format(
      "this node takes no jobs: its queue is {}, and that of {}, which has the lock, is {}", own,
      state_.holder, in_force));
}

void Runner::open_or_close() {
  const std::lock_guard lock(gate_);
  const State state = ledger_->cached();
  // What an earlier queue has left in the store is for the lock holder to move.
  const bool same_queue =
      state.progress.queue.empty() || state.progress.queue == context_.settings.queue_kind();
  workers_.set_open(informed_ && !state.paused && same_queue && able());
}

bool Runner::able() const {
  if (context_.leaving || throttled_) return false;
  const Presence* presence = presence_;
  return presence == nullptr || presence->held();
}

void Runner::try_lock() {
  // A node that joins a running cluster triggers nothing. A dead node's lock takes a lease to free.
  if (!state_.holder.empty() && Clock::now() > started_ + 2 * lease_) starting_ = false;
  if (source_.stuck()) return;
  to_unlock_ = ledger_->lock(able());
  if (to_unlock_ == 0) return;
  refresh();
  if (sql_ && !store_.shared() && state_.progress.claim_name.empty()) {
    state_.progress.claim_name = store::random_identity();
    sql_->claims().set_cluster(context_.settings.id, state_.progress.claim_name);
  }
  term_.emplace(Parts{context_, *ledger_, *queue_, source_}, to_unlock_, state_.progress,
                starting_);
  to_unlock_ = 0;
  starting_ = false;
  context_.log(LogLevel::info, "this node has the lock");
}

void Runner::resign() {
  if (!term_) return;
  const TimePoint deadline = Clock::now() + lease_;
  while (!term_->wind_down() && !context_.cancelled && Clock::now() < deadline) {
    context_.bell->wait(wind_down_interval);
  }
  ledger_->unlock(term_->token());
  context_.nudge_others({true});
}

}  // namespace covey::agents
