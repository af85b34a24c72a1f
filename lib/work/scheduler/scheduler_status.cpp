// This file reports a scheduler's load to its peers, and its status to an operator.
#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "scheduler/explanations.h"
#include "scheduler/scheduler.h"

namespace covey::scheduler {

const std::string& Scheduler::store_trouble() const {
  if (!lease_.trouble().empty()) return lease_.trouble();
  if (!table_.declined.trouble().empty()) return table_.declined.trouble();
  if (!definitions_.trouble().empty()) return definitions_.trouble();
  return purger_.trouble().empty() ? table_.commits.trouble() : purger_.trouble();
}

NodeState Scheduler::state() const {
  if (phase_ >= Phase::draining) return NodeState::draining;
  const bool works = phase_ == Phase::open && !throttled_ && store_trouble().empty() &&
                     obstacles_.shortage().empty();
  return works ? NodeState::active : NodeState::throttled;
}

std::int64_t Scheduler::depth(int queue) const {
  return table_.held(queue) + table_.stranded(queue) + backlog_.stored(queue);
}

QueueLoad Scheduler::queue_load(int queue) const {
  QueueLoad load = table_.queues.load(queue, host_.now());
  const std::int64_t in_memory = table_.held(queue) + receiver_.held(queue);
  const std::int64_t unqueued = in_memory - load.waiting + backlog_.stored(queue);
  load.backlog += unqueued;
  load.waiting += unqueued;
  load.room =
      std::min(settings_.window - in_memory, settings_.queues.of(queue).depth - load.waiting);
  load.paused = settings_.queues.of(queue).paused;
  if (load.paused) load.room = 0;
  return load;
}

std::int64_t Scheduler::weight() const {
  return table_.weight() + receiver_.held_weight() + backlog_.stored_weight();
}

QueuePosition Scheduler::own_position(int queue) const {
  const QueueLoad load = queue_load(queue);
  // Instances accepted from peers may never arrive, so they must not cause handoffs from this node.
  return {load.backlog - receiver_.held(queue), load.threads, load.run_seconds,
          weight() - receiver_.held_weight()};
}

Load Scheduler::load() const {
  Load load{0, state(), {}, settings_.site, settings_.by_weight, settings_.threads, weight()};
  load.completed = static_cast<std::int64_t>(table_.counters.completed);
  if (load.state == NodeState::throttled) {
    load.reason = throttled_.value_or(standby().empty() ? "starting" : "standing by");
    if (!obstacles_.shortage().empty())
      load.reason = "steps cannot be started: " + obstacles_.shortage();
    if (!store_trouble().empty()) load.reason = "the store is unreachable: " + store_trouble();
  }
  for (int queue = 1; queue <= queue_count; ++queue) {
    load.queues.of(queue) = queue_load(queue);
    load.queues.of(queue).closed = settings_.queues.of(queue).closed;
    load.queues.of(queue).threadless = is_threadless(settings_, queue);
  }
  return load;
}

void Scheduler::announce_if_due() {
  const TimePoint now = host_.now();
  if (stuck_.advance()) next_announcement_ = {};
  const bool regular = now >= next_announcement_;
  // Every node receives every announcement, so a larger cluster sends early ones less often.
  const Duration spacing =
      tick_interval * std::max<std::int64_t>(2, static_cast<std::int64_t>(peers_.size()) / 2);
  if (!regular && state() == announced_.state && now - announced_at_ < spacing) return;
  Load current = load();
  if (!regular && !large_change(announced_, current) &&
      !(answered_ && large_change(*answered_, current))) {
    return;
  }
  current.sequence = ++sequence_;
  if (regular) {
    current.runnable_steps = definitions_.versions.runnable_steps();
    current.handed_to = table_.counters.handed_to;
    current.pins = pins_;
    current.stuck = stuck_.report(members(current));
    if (!settings_.store_outlives_node) current.stranded_versions = table_.stranded_versions();
    next_announcement_ = now + settings_.announce_interval;
  }
  host_.announce(encode(current));
  announced_ = std::move(current);
  announced_at_ = now;
  answered_.reset();
}

std::vector<Member> Scheduler::members(const Load& own) {
  std::vector<Member> all{{settings_.node, own, definitions_.versions.runnable_steps(), pins_}};
  std::ranges::copy(peers_.members(), std::back_inserter(all));
  return all;
}

std::vector<std::string> Scheduler::why_waiting(const std::vector<store::Instance>& rows) {
  const Load own = load();
  const std::vector<Member> all = members(own);
  std::map<std::tuple<const ProcessDefinition*, int, int, std::string_view>, std::string> known;
  std::vector<std::string> reasons(rows.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const store::Instance& row = rows[i];
    if (row.state == store::State::running || !store::is_active(row.state)) continue;
    reasons[i] = own_reason(row, host_.wall_time());
    if (!reasons[i].empty()) continue;
    const auto [own_version, library, version, step] = definitions_.bind(row);
    if (!version || !version->has(step)) continue;
    const auto [reason, added] = known.try_emplace({version.get(), step, row.queue, row.owner});
    if (added) {
      reason->second =
          scheduler::why_waiting(*version, version->steps[step], row.queue, row.owner, all);
    }
    reasons[i] = reason->second;
  }
  return reasons;
}

std::int64_t Scheduler::stranded() const {
  std::int64_t count = 0;
  for (int queue = 1; queue <= queue_count; ++queue) count += table_.stranded(queue);
  return count;
}

std::string Scheduler::stranded_warning() {
  int queue = 1;
  while (table_.stranded(queue) == 0) ++queue;
  const LocalInstance& first = table_.first_stranded(queue);
  const bool named = first.process && first.process->has(first.step);
  const std::string why = named && !first.process->steps[first.step].mandatory_nodes.empty()
                              ? why_waiting({first.row}).front()
                              : "";
  // Memory holds only a window of them.
  const Load own = load();
  std::int64_t counted = 0;
  for (const StuckWork& work : stuck_.report(members(own))) counted += work.count;
  counted = std::max(stranded(), counted);
  return fmt::format("{} {} for a node that can run the next step, such as {} of {}{}", counted,
                     counted == 1 ? "instance waits" : "instances wait",
                     named ? first.process->steps[first.step].title() : "one", first.row.process,
                     why.empty() ? "" : ": " + why);
}

ClusterStatus Scheduler::status() {
  ClusterStatus status{settings_.node, {}, peers_.describe(host_.now(), host_.wall_time())};
  for (const NodeStatus& peer : status.nodes) {
    if (peer.by_weight == settings_.by_weight) continue;
    status.warnings.push_back(
        fmt::format("{} has DistributionOnWeight={}, unlike this node", peer.name, peer.by_weight));
  }
  const Load own = load();
  status.nodes.push_back(describe(settings_.node, own, host_.wall_time()));
  status.nodes.back().handed_to = table_.counters.handed_to;
  std::ranges::sort(status.nodes, {}, &NodeStatus::name);

  std::ranges::move(purger_.warnings(), std::back_inserter(status.warnings));
  if (!standby().empty()) status.warnings.push_back(standby());
  std::ranges::copy(definitions_.warnings(), std::back_inserter(status.warnings));
  for (const auto& [program, cause] : obstacles_.missing_programs())
    status.warnings.push_back(cause);
  if (!table_.declined.empty()) status.warnings.push_back(table_.declined.warning());
  // A node that is still starting has not heard of its peers.
  if (phase_ >= Phase::open)
    std::ranges::move(pin_warnings(members(own)), std::back_inserter(status.warnings));
  if (std::string fault = policy_faults_.warning(); !fault.empty())
    status.warnings.push_back(std::move(fault));
  if (stranded() > 0) status.warnings.push_back(stranded_warning());
  const Counters& counts = table_.counters;
  status.counters = {{"started", counts.started},
                     {"completed", counts.completed},
                     {"halted", counts.halted},
                     {"retried", counts.retried},
                     {"slept", counts.slept},
                     {"refused_changes", counts.refused_changes},
                     {"handed_off", counts.handed_off},
                     {"received", counts.received},
                     {"offers", counts.offers},
                     {"offers_refused", counts.offers_refused},
                     {"offers_timed_out", counts.offers_timed_out},
                     {"taken_over", counts.taken_over},
                     {"policy_faults", policy_faults_.count()},
                     {"malformed_messages", counts.malformed}};
  status.stuck = stuck_.report(members(own));
  merge_stuck(status.stuck, peers_.stuck());
  status.stranded = stranded();
  status.in_memory = table_.size();
  return status;
}

}  // namespace covey::scheduler
