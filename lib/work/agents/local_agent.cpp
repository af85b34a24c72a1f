#include "agents/local_agent.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "agents/records.h"
#include "agents/sql/sql_agent.h"
#include "agents/status.h"

namespace covey::agents {
namespace {

constexpr Duration read_interval = std::chrono::milliseconds(200);
constexpr Duration stale_after = std::chrono::seconds(3);

}  // namespace

LocalAgent::LocalAgent(AgentSettings settings, std::shared_ptr<SqlAgent> sql, LocalNode& node)
    : context_{std::move(settings), std::move(sql), node},
      starting_(context_.settings.trigger_on_start && context_.runs_here()) {
  if (context_.settings.windows) windows_.emplace(*context_.settings.windows);
}

const std::string& LocalAgent::check_windows() {
  const std::string reason = windows_ ? windows_->refusal_reason(context_.wall_time()) : "";
  closed_ = reason.empty() ? "" : "the agent's windows: " + reason;
  return closed_;
}

void LocalAgent::follow(const WorkerRoster& roster) {
  const AgentSettings& settings = context_.settings;
  context_.throttled = roster.refusal(settings.id);
  anyone_has_workers_ = roster.has_workers(settings.id);
  everyones_trouble_ = roster.trouble(settings.id);
  if (settings.nodes.empty()) return;
  const std::vector<runtime::LiveNode> live = roster.nodes();
  const std::string fault = runtime::unmatched_entries(settings.nodes, live);
  unmatched_nodes_ = fault.empty() ? "" : fmt::format("agent.{}.nodes: {}", settings.id, fault);
  has_no_node_ = std::ranges::none_of(
      live, [&](const auto& node) { return settings.nodes.allows(node.name, node.site); });
}

void LocalAgent::advance(Mode mode) {
  if (!std::exchange(started_, true)) check_cron_ahead();
  // Until a node with workers has joined, this node's windows stand for theirs.
  if (!anyone_has_workers_)
    context_.throttled = closed_.empty() ? "" : fmt::format("{}: {}", context_.name(), closed_);
  if (lock_holder_ && lock_holder_->token() != context_.state.token) {
    context_.log(LogLevel::warning, "the lock has passed to another node");
    // With memory stores, this node's own store still shows the lock as held, so release it.
    give_lock_up(lock_holder_->token());
  }
  if (!lock_holder_ && lock_calls_.idle() && state_is_current_) take_lock(mode);
  if (lock_holder_) lock_holder_->advance(abort_);
  if (lock_holder_ && lock_holder_->finished()) give_lock_up(lock_holder_->token());
  const bool in_pass = lock_holder_ && lock_holder_->in_pass();
  context_.awaits_trigger = lock_holder_ && !in_pass && mode != Mode::draining;
  context_.has_seen_pass |= in_pass || context_.state.record.phase != Phase::idle;
  const bool informed = context_.state_time != TimePoint();
  workers_.advance(mode == Mode::working && closed_.empty() && informed && !context_.state.paused &&
                   shares_queue());
  if (reads_.idle() && (context_.state_stale || context_.now() >= next_read_)) read_state();
  if (mode == Mode::draining) drain();
}

void LocalAgent::read_state() {
  using Kind = runtime::StoreCallQueue::Kind;
  const bool urgent = context_.state_stale || context_.state.record.phase != Phase::idle;
  context_.state_stale = false;
  next_read_ = context_.now() + read_interval;
  const auto read = [id = context_.settings.id](store::Store& store) {
    store::AgentRow row = store.ask_agent(id, {}).row;
    state_of(row);  // This throws for a damaged row, which is reported as a store error.
    return row;
  };
  reads_.with_store(
      read,
      [this, began = context_.now(), changes = changes_](const store::AgentRow& row) {
        // A read that began before this node's change could undo it, so it is
        // dropped. Another read follows at once.
        if (changes == changes_) take_state(row, began);
      },
      urgent ? Kind::urgent : Kind::routine);
}

void LocalAgent::changed(const store::AgentRow& row) {
  // The rest of the row may be older than what this node has read or done since.
  AgentState& state = context_.state;
  state.paused = row.paused;
  state.triggers = std::max(state.triggers, row.triggers);
  state.replays = std::max(state.replays, row.replays);
  if (state.paused) workers_.close();
  read_again();
  context_.send_to_all(StateChanged{});
}

/// This node has changed the agent's state in the store, so only a read that begins now is right.
void LocalAgent::read_again() {
  ++changes_;
  state_is_current_ = false;
  context_.state_stale = true;
}

void LocalAgent::take_state(const store::AgentRow& row, TimePoint time) {
  context_.state = state_of(row);
  context_.state_time = time;
  state_is_current_ = true;
  const AgentState& state = context_.state;
  rate_.observe(state.record, time);
  if (context_.sql && !state.record.claim_name.empty()) {
    context_.sql->claims().set_cluster(context_.settings.id, state.record.claim_name);
  }
  const bool complains = context_.runs_here() && !shares_queue() && state.token != 0 &&
                         state.holder != context_.node.lease.holder();
  context_.report(other_queue_,
                  !complains ? ""
                             : fmt::format("this node takes no jobs: its queue is {}, and that of "
                                           "{}, which has the lock, is {}",
                                           context_.settings.queue_kind(),
                                           runtime::node_of(state.holder), state.record.queue));
  compare_cron();
  if (starting_) trigger_at_start();
}

/// This is only a warning, so that a node can still start after the last of an expression's years.
void LocalAgent::check_cron_ahead() const {
  const AgentSettings& settings = context_.settings;
  if (settings.trigger_cron.empty()) return;
  const runtime::Cron cron(settings.trigger_cron, runtime::load_zone(settings.time_zone));
  if (cron.next(context_.wall_time()) != SystemTime::max()) return;
  context_.log(LogLevel::warning,
               fmt::format("triggerCron {} names no time in the future, so it will never fire",
                           settings.schedule()));
}

void LocalAgent::compare_cron() {
  const AgentState& state = context_.state;
  if (state.token == 0 || state.record.cron_token != state.token) return;
  const std::string own = context_.settings.schedule();
  if (own == state.record.cron) return other_cron_.clear();
  context_.report(
      other_cron_,
      fmt::format("triggerCron is {} here, and {} on {}, which has the lock and decides", own,
                  state.record.cron, runtime::node_of(state.holder)));
}

/// Returns whether this node uses the same kind of queue as the lock holder. If it does not, any
/// jobs in its queue are from an earlier lock holder, and the present one deals with them.
bool LocalAgent::shares_queue() const {
  const std::string& queue = context_.state.record.queue;
  return queue.empty() || queue == context_.settings.queue_kind();
}

/// A node that starts while no pass is under way triggers one. It asks the lock holder, which knows
/// whether a pass has begun meanwhile, so that nodes which start together do not cause one each.
void LocalAgent::trigger_at_start() {
  const PassRecord& record = context_.state.record;
  if (!passes_at_start_) passes_at_start_ = record.passes;
  starting_ = record.phase == Phase::idle && !record.due && record.passes == *passes_at_start_;
  if (starting_) context_.send_to_lock_holder(NodeStarted{record.passes});
}

void LocalAgent::take_lock(Mode mode) {
  const AgentState& state = context_.state;
  const std::string& self = context_.node.lease.holder();
  if (state.holder == self) {
    if (mode == Mode::draining) return give_lock_up(state.token);
    lock_holder_.emplace(context_, fetcher_, std::exchange(starting_, false));
    if (context_.runs_here()) return context_.log(LogLevel::info, "this node has the lock");
    return context_.log(LogLevel::warning,
                        "getJobs runs on this node, which is not among the agent's nodes, because "
                        "with store.url = memory only the oldest node can have the lock");
  }
  // With memory stores only the coordinator can take the lock, so it does even while it is
  // throttled, or outside the agent's nodes.
  const bool willing = context_.node.store_outlives_node
                           ? mode == Mode::working && context_.runs_here()
                           : mode != Mode::draining;
  if (!state.holder.empty() || !willing || fetcher_.busy() || context_.now() < next_lock_attempt_)
    return;
  next_lock_attempt_ = context_.now() + read_interval;
  lock_calls_.with_store([name = store::agent_lock(context_.settings.id),
                          self](store::Store& store) { store.acquire(name, self); },
                         [this] { read_again(); });
}

void LocalAgent::give_lock_up(std::int64_t token) {
  lock_holder_.reset();
  lock_calls_.with_store([fence = store::Fence{store::agent_lock(context_.settings.id), token}](
                             store::Store& store) { store.release(fence); },
                         [this] {
                           read_again();
                           context_.send_to_all(StateChanged{});
                         });
}

/// The node keeps the lock until its own jobs have ended. It then waits for one lease length for
/// the jobs that other nodes run, which the next lock holder would repeat.
void LocalAgent::drain() {
  if (workers_.running()) return;
  if (!drain_deadline_) {
    drain_deadline_ = context_.now() + context_.node.lease.length();
    context_.send_to_lock_holder(Leaving{});
  }
  if (!lock_holder_) return;
  if (context_.now() >= *drain_deadline_) return lock_holder_->leave();
  if (workers_.idle()) lock_holder_->wind_down();
}

/// A store that takes no writes holds the node up for one more lease length.
bool LocalAgent::drained() const {
  if (!drain_deadline_) return false;
  return (workers_.idle() && !lock_holder_ && lock_calls_.idle()) ||
         context_.now() >= *drain_deadline_ + context_.node.lease.length();
}

void LocalAgent::check_replay() const {
  agents::check_replay(context_.settings, context_.sql.get());
}

void LocalAgent::cancel() {
  workers_.close();
  fetcher_.abandon();
}

std::array<runtime::StoreCall, 2> LocalAgent::stop() {
  return {workers_.stop(), lock_holder_ ? lock_holder_->last_call() : nullptr};
}

void LocalAgent::receive(const std::string& from, Body body) {
  if (std::holds_alternative<StateChanged>(body)) {
    context_.state_stale = true;
    if (lock_holder_) lock_holder_->recount_letters();
  } else if (const auto* started = std::get_if<NodeStarted>(&body)) {
    if (lock_holder_) lock_holder_->trigger_unless_begun(started->passes);
  } else if (auto* abort = std::get_if<Abort>(&body)) {
    abort_ = std::move(*abort);
  } else {
    if (lock_holder_) lock_holder_->receive(from, body);
    workers_.receive(from, std::move(body));
  }
}

AgentStatus LocalAgent::status() const {
  AgentStatus status = status_of(context_.state, context_.throttled);
  status.id = context_.settings.id;
  status.queue = store::redact(context_.settings.queue);
  status.done_here = workers_.done();
  status.current_rate = rate_.rate(context_.now());
  status.stale =
      context_.state_time == TimePoint() || context_.now() > context_.state_time + stale_after;
  if (has_no_node_) status.error = unmatched_nodes_;
  if (!context_.store_trouble.empty()) status.error = context_.store_trouble;
  // A node's reason for taking no jobs says more than that no node takes any.
  std::string reason = trouble();
  if (reason.empty() && context_.state.record.phase != Phase::idle) reason = everyones_trouble_;
  if (!reason.empty() && (status.error.empty() || status.error == no_node_takes_jobs))
    status.error = reason;
  return status;
}

}  // namespace covey::agents
