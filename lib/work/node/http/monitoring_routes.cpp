#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <future>
#include <limits>
#include <mutex>

#include "config/text.h"
#include "covey/agent.h"
#include "http/routes.h"

namespace covey::http {
namespace {

/// The figures of one scrape.
class Scrape {
 public:
  using Labels = std::map<std::string, std::string>;

  void gauge(const std::string& name, const char* help, double value, const Labels& labels = {}) {
    auto& family = prometheus::BuildGauge().Name("covey_" + name).Help(help).Register(registry_);
    family.Add(labels).Set(value);
  }

  void counter(const std::string& name, const char* help, double value, const Labels& labels = {}) {
    auto& family =
        prometheus::BuildCounter().Name("covey_" + name + "_total").Help(help).Register(registry_);
    family.Add(labels).Increment(value);
  }

  /// `counts` has one more than `bounds`, for the values above them all.
  void histogram(const std::string& name, const char* help, const std::vector<double>& bounds,
                 const std::vector<double>& counts, double sum, const Labels& labels) {
    auto& family =
        prometheus::BuildHistogram().Name("covey_" + name).Help(help).Register(registry_);
    family.Add(labels, bounds).ObserveMultiple(counts, sum);
  }

  Response response() const {
    return {200, "text/plain; version=0.0.4; charset=utf-8",
            Bytes(prometheus::TextSerializer().Serialize(registry_.Collect()))};
  }

 private:
  prometheus::Registry registry_;
};

constexpr NodeState node_states[] = {NodeState::active, NodeState::throttled, NodeState::suspect,
                                     NodeState::draining};

void measure_own_node(Scrape& scrape, const NodeStatus& node) {
  scrape.gauge("node_info", "This node's name and site.", 1,
               {{"node", node.name}, {"site", node.site}});
  for (const NodeState state : node_states) {
    scrape.gauge("node_state", "1 for the state that this node is in.", node.state == state,
                 {{"state", std::string(to_string(state))}});
  }
  scrape.gauge("threads", "Worker threads over all queues.", node.threads);
  scrape.gauge("weight", "Weight of the running and waiting instances.", node.weight);
  int number = 0;
  for (const QueueStatus& queue : node.queues) {
    const Scrape::Labels labels{{"queue", std::to_string(++number)}};
    scrape.gauge("queue_waiting", "Instances waiting for a thread.", queue.waiting, labels);
    scrape.gauge("queue_running", "Instances running.", queue.running, labels);
    const bool endless = queue.waiting > 0 && queue.closed.empty() && !queue.expected_wait;
    scrape.gauge("queue_expected_wait_seconds", "The load factor; infinite while work is held.",
                 endless ? std::numeric_limits<double>::infinity() : queue.load_factor, labels);
    scrape.gauge("queue_paused", "1 while the queue is paused.", queue.paused, labels);
    scrape.gauge("queue_closed", "1 while the queue is outside its time windows.",
                 !queue.closed.empty(), labels);
    if (!queue.opens) continue;
    scrape.gauge("queue_opens_timestamp_seconds", "When the closed queue opens, since 1970.",
                 std::chrono::duration<double>(queue.opens->time_since_epoch()).count(), labels);
  }
  for (const auto& [peer, count] : node.handed_to) {
    scrape.counter("handoffs", "Instances handed to a peer.", count, {{"to", peer}});
  }
}

void measure_cluster(Scrape& scrape, const ClusterStatus& status) {
  for (const NodeState state : node_states) {
    scrape.gauge("cluster_nodes", "Nodes that this one sees, itself included.",
                 std::ranges::count(status.nodes, state, &NodeStatus::state),
                 {{"state", std::string(to_string(state))}});
  }
  scrape.gauge("nodes_missing", "Nodes that have gone without stopping.", status.missing.size());
  std::int64_t stuck = 0;
  for (const StuckWork& work : status.stuck) stuck += work.count;
  scrape.gauge("instances_stuck", "Instances on any node that no node in view can run.", stuck);
  scrape.gauge("warnings", "Warnings that covey status shows.", status.warnings.size());
  scrape.gauge("instances_stranded", "Instances that no node in view can run.", status.stranded);
  scrape.gauge("instances_in_memory", "Instances held in memory.", status.in_memory);
  for (const auto& [name, count] : status.counters) {
    const std::vector<std::string> parts = config::split(name, ".");
    if (parts.size() < 3) {
      scrape.counter("scheduler_events", "The scheduler's counters.", count, {{"event", name}});
    } else {
      scrape.counter("layer_events", "The counters of each channel's layers.", count,
                     {{"channel", parts[0]},
                      {"layer", parts[1]},
                      {"event", config::join({parts.begin() + 2, parts.end()}, ".")}});
    }
  }
}

void measure_agent(Scrape& scrape, const AgentStatus& agent) {
  const Scrape::Labels labels{{"agent", agent.id}};
  scrape.counter("agent_jobs", "Jobs that this node has done.", agent.done_here, labels);
  scrape.gauge("agent_pending_jobs", "Jobs of the pass that are not done.", agent.pending, labels);
  scrape.gauge("agent_dead_letters", "Jobs that failed too often.", agent.dead_letters, labels);
  scrape.gauge("agent_paused", "1 while the agent is paused.", agent.state == "paused", labels);
  scrape.gauge("agent_throttled", "1 while throttles or windows keep every node from its jobs.",
               !agent.throttled.empty(), labels);
  scrape.gauge("agent_failing", "1 while its status has an error.", !agent.error.empty(), labels);
}

double seconds_since_1970(WallTime time) {
  return std::chrono::duration<double>(time.time_since_epoch()).count();
}

void measure_intake(Scrape& scrape, const IntakeStatus& intake) {
  const Scrape::Labels labels{{"intake", intake.id}};
  scrape.counter("intake_taken", "Files that the cluster has taken.", intake.taken, labels);
  scrape.counter("intake_rejected", "Files that it has rejected.", intake.rejected, labels);
  scrape.gauge("intake_pending_files", "Files that wait in the folder.", intake.pending, labels);
  scrape.gauge("intake_failing", "1 while it has an error.", !intake.error.empty(), labels);
  if (!intake.last_taken) return;
  scrape.gauge("intake_last_taken_timestamp_seconds", "When it last took a file, since 1970.",
               seconds_since_1970(*intake.last_taken), labels);
}

void measure_schedule(Scrape& scrape, const ScheduleStatus& schedule) {
  const Scrape::Labels labels{{"schedule", schedule.id}};
  scrape.counter("schedule_started", "Instances that it has started.", schedule.started, labels);
  scrape.counter("schedule_skipped", "Ticks that it has skipped.", schedule.skipped, labels);
  scrape.gauge("schedule_failing", "1 while it has an error.", !schedule.error.empty(), labels);
  if (!schedule.next) return;
  scrape.gauge("schedule_next_timestamp_seconds", "Its next tick, since 1970.",
               seconds_since_1970(*schedule.next), labels);
}

void measure_process(Scrape& scrape, const std::string& name, const ProcessCounters& own) {
  const Scrape::Labels labels{{"process", name}};
  scrape.counter("process_completed", "Instances that this node has completed.", own.completed,
                 labels);
  scrape.counter("process_halts", "Instances that have halted on this node.", own.halted, labels);
  scrape.counter("process_step_failures", "Steps that have failed on this node, retried or not.",
                 own.failed_steps, labels);
  scrape.histogram("process_duration_seconds", "From submission to completion.",
                   {ProcessCounters::bounds.begin(), ProcessCounters::bounds.end()},
                   {own.durations.begin(), own.durations.end()}, own.seconds, labels);
}

/// What a scrape reads from the store.
struct StoreFigures {
  std::vector<UnfinishedCount> unfinished;
  std::vector<LimitStatus> limits;
  std::vector<HeldKey> held;
  std::vector<PauseStatus> pauses;
};

constexpr Duration count_patience = std::chrono::seconds(3);

/// Reads the store on another thread, so that a scrape need not wait long for it. Scrapes share a
/// read that is under way. Thread-safe.
class StoreReader {
 public:
  std::shared_future<StoreFigures> read(Controls& controls) {
    const std::lock_guard lock(mutex_);
    if (!latest_.valid() || latest_.wait_for(Duration()) == std::future_status::ready) {
      latest_ = std::async(std::launch::async, [&controls] {
        return StoreFigures{controls.unfinished(), controls.limits(), controls.held_keys(),
                            controls.pauses()};
      });
    }
    return latest_;
  }

 private:
  std::mutex mutex_;
  std::shared_future<StoreFigures> latest_;
};

void measure_unfinished(Scrape& scrape, const std::vector<UnfinishedCount>& counts) {
  const auto age = [now = std::chrono::system_clock::now()](WallTime since) {
    return std::max(std::chrono::duration<double>(now - since).count(), 0.0);
  };
  std::map<InstanceState, std::int64_t> totals;
  std::map<std::string, double> oldest;
  for (const UnfinishedCount& each : counts) {
    totals[each.state] += each.count;
    oldest[each.process] = std::max(oldest[each.process], age(each.first_submitted));
    scrape.gauge("process_instances", "Unfinished instances in the store.", each.count,
                 {{"process", each.process},
                  {"state", std::string(to_string(each.state))},
                  {"waits_for", each.waits_for}});
    if (each.state != InstanceState::waiting) continue;
    scrape.gauge("process_oldest_waiting_seconds",
                 "The longest that an instance has waited without a change.",
                 age(each.unchanged_since),
                 {{"process", each.process}, {"waits_for", each.waits_for}});
  }
  for (const auto& [process, seconds] : oldest) {
    scrape.gauge("process_oldest_unfinished_seconds",
                 "Since the oldest unfinished instance was submitted.", seconds,
                 {{"process", process}});
  }
  for (const InstanceState state : {InstanceState::halted, InstanceState::interrupted}) {
    scrape.gauge("instances_parked", "Instances in the store that wait for an operator.",
                 totals[state], {{"state", std::string(to_string(state))}});
  }
}

void measure_store(Scrape& scrape, const std::shared_future<StoreFigures>& pending) {
  if (pending.wait_for(count_patience) != std::future_status::ready) return;
  const StoreFigures& figures = pending.get();
  measure_unfinished(scrape, figures.unfinished);
  scrape.gauge("order_keys_held", "Order keys that a halted or interrupted instance holds back.",
               figures.held.size());
  for (const LimitStatus& limit : figures.limits) {
    scrape.gauge("limit_running", "Steps that run under the limit.", limit.running,
                 {{"limit", limit.name}});
    scrape.gauge("limit_waiting", "Instances that wait for the limit.", limit.waiting,
                 {{"limit", limit.name}});
  }
  for (const PauseStatus& pause : figures.pauses) {
    scrape.gauge(
        "paused", "1 for each pause that the store holds.", 1,
        {{"kind", std::string(to_string(pause.kind))}, {"name", pause.name}, {"node", pause.node}});
  }
}

Response show_metrics(Node& node, StoreReader& reader) {
  Scrape scrape;
  const ClusterStatus status = node.status();
  bool ready = node.ready();
  try {
    if (ready) measure_store(scrape, reader.read(node.controls()));
  } catch (const Unavailable&) {
    ready = false;
  }
  scrape.gauge("ready", "1 while /readyz succeeds.", ready);
  for (const NodeStatus& each : status.nodes) {
    if (each.name == node.name()) measure_own_node(scrape, each);
  }
  measure_cluster(scrape, status);
  for (const auto& [name, own] : node.controls().counters()) measure_process(scrape, name, own);
  for (const AgentStatus& agent : node.agents().status()) measure_agent(scrape, agent);
  for (const IntakeStatus& intake : node.intakes().status(Reading::last_known))
    measure_intake(scrape, intake);
  for (const ScheduleStatus& schedule : node.schedules().status(Reading::last_known))
    measure_schedule(scrape, schedule);
  return scrape.response();
}

Response probe_answer(int status, const char* text) {
  return {status, "text/plain", Bytes(text)};
}

}  // namespace

void add_monitoring_routes(Routes& routes, Node& node) {
  const auto alive = [](const Request&) { return probe_answer(200, "ok\n"); };
  const auto ready = [&](const Request&) {
    return node.ready() ? probe_answer(200, "ready\n") : probe_answer(503, "not ready\n");
  };
  routes.push_back({.method = "GET", .path = "/healthz", .handler = alive, .is_public = true});
  routes.push_back({.method = "GET", .path = "/readyz", .handler = ready, .is_public = true});
  const auto metrics = [&node, reader = std::make_shared<StoreReader>()](const Request&) {
    return show_metrics(node, *reader);
  };
  routes.push_back(
      {.method = "GET", .path = "/metrics", .handler = metrics, .store_use = StoreUse::briefly});
}

}  // namespace covey::http
