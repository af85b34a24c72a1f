#include "simulated_work/workload.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "store/pauses.h"

namespace covey::sim {
namespace {

using namespace std::chrono_literals;

/// The steps are named s1, s2 and so on. Every node has all of them.
constexpr int step_names = 5;

/// Adds its name to the document, so that a result shows which steps made it.
Bytes sign_document(const StepContext& context) {
  return Bytes(fmt::format("{} {}", context.document.view(), context.step));
}

}  // namespace

Workload::Workload(Cluster& cluster, bool shared_store) : cluster_(cluster), time_(cluster.time) {
  scheduler::Settings& settings = cluster.settings;
  settings.store_outlives_node = shared_store;
  settings.lease = 1s;
  settings.threads = 1 + static_cast<int>(time_.below(4));
  settings.window = time_.chance(0.5) ? 8 : settings.window;
  settings.by_weight = time_.chance(0.5);
  settings.switch_interval = time_.up_to(1s);
  cluster.store_delay = 200us + time_.up_to(time_.chance(0.3) ? 40ms : 2ms);
  cluster.message_delay = 50us + time_.up_to(time_.chance(0.3) ? 20ms : 1ms);
  cluster.load_delay = 50us + time_.up_to(50ms);
  cluster.catalog.clear();
  for (process::StepDefinition& step : plain_process("", step_names).steps) {
    step.service = sign_document;
    cluster.catalog.steps[step.name] = step;
  }
  define_process("manual", store::Recovery::manual);
  define_process("resume", store::Recovery::resume);
  define_process("restart", store::Recovery::restart);
  define_process("terminate", store::Recovery::terminate);
  define_agent();
}

void Workload::define_process(const std::string& name, store::Recovery recovery) {
  process::ProcessDefinition& definition = cluster_.catalog[name] =
      plain_process(name, 1 + static_cast<int>(time_.below(3)));
  definition.recovery = recovery;
  definition.queue = 3 + static_cast<int>(time_.below(2));
  definition.save_each_step = time_.chance(0.8);
  for (process::StepDefinition& step : definition.steps) {
    step.in_process = time_.chance(0.5);
    if (time_.chance(0.2)) step.preferred_nodes = runtime::NodeSet("n2");
    step.retries = time_.chance(0.2) ? 1 : 0;
    step.retry_delay = time_.up_to(500ms);
    step.service = [fails_once = step.retries > 0](const StepContext& context) {
      if (fails_once && context.attempt == 1) throw std::runtime_error("the partner is down");
      return sign_document(context);
    };
  }
}

/// Inserts or removes a step, and has one node reload. The others follow when they are next
/// started, or told to.
void Workload::edit_process(Node& node) {
  process::Catalog& catalog = cluster_.catalog;
  auto& [name, definition] = *std::next(catalog.begin(), time_.below(catalog.size()));
  auto& steps = definition.steps;
  const auto place = steps.begin() + static_cast<std::ptrdiff_t>(time_.below(steps.size()));
  if (steps.size() > 1 && time_.chance(0.4)) {
    steps.erase(place);
  } else {
    steps.insert(place, catalog.steps.at(fmt::format("s{}", 1 + time_.below(step_names))));
  }
  time_.note(fmt::format("'{}' is edited, and {} reloads", name, node.name()));
  node.reload();
}

void Workload::define_agent() {
  std::vector<Job> jobs;
  std::set<std::string> fail_once;
  const Duration longest = time_.chance(0.5) ? 1ms : 80ms;
  for (std::size_t count = 1 + time_.below(60); jobs.size() < count;) {
    const std::string& key = job_keys.emplace_back(fmt::format("k{:03}", jobs.size()));
    jobs.push_back({key, std::to_string(time_.up_to(longest) / 1us)});
    if (time_.chance(0.06)) (time_.chance(0.5) ? bad_jobs : fail_once).insert(key);
  }
  agents::AgentSettings& settings = cluster_.agents.emplace_back();
  settings.id = agent;
  settings.queue = time_.chance(0.5) && cluster_.settings.store_outlives_node ? "store" : "group";
  if (time_.chance(0.3)) settings.queue = "amqp://broker";
  cluster_.broker->delivery_limit = time_.chance(0.5) ? 1 : 20;
  settings.threads = 1 + static_cast<int>(time_.below(3));
  settings.buffer = 2 + time_.below(30);
  settings.batch_size = 1 + time_.below(8);
  settings.post_size = 1 + time_.below(30);
  settings.retry_delay = 1ms + time_.up_to(200ms);
  settings.trigger_on_start = false;
  settings.code.get_jobs = [jobs](const Criteria&, std::string_view last_key, std::size_t limit) {
    const auto first = std::ranges::upper_bound(jobs, last_key, {}, &Job::key);
    return std::vector(first, first + std::min<std::ptrdiff_t>(jobs.end() - first, limit));
  };
  settings.code.execute_job = [bad = bad_jobs, fail_once](const Criteria&, const Job& job) {
    if (bad.contains(job.key) || (fail_once.contains(job.key) && job.attempt == 1)) {
      throw std::runtime_error("the order is invalid");
    }
  };
}

void Workload::act() {
  std::vector<Node*> nodes = cluster_.joined();
  std::erase_if(nodes, [&](const Node* node) {
    return node->process->paused || !node->store_reachable || !cluster_.store_up ||
           node->scheduler.phase() != Node::Scheduler::Phase::open;
  });
  if (nodes.empty()) return;
  Node& node = *nodes[time_.below(nodes.size())];
  if (submitted_.empty() || time_.chance(0.5)) return submit(node);
  if (time_.chance(0.25)) return void(trigger(node));
  if (cluster_.settings.store_outlives_node && time_.chance(0.1)) return pause(node);
  if (time_.chance(0.2)) return time_.chance(0.6) ? edit_process(node) : node.reload();
  // The latest instances are the likeliest to be running.
  const InstanceId id =
      submitted_.rbegin()[time_.below(std::min<std::size_t>(submitted_.size(), 8))];
  if (time_.chance(0.8)) control(node, id, scheduler::Action::terminate);
  if (time_.chance(0.6)) control(node, id, scheduler::Action::restart);
}

void Workload::submit(Node& node) {
  const std::string& process =
      std::next(cluster_.catalog.begin(), time_.below(cluster_.catalog.size()))->first;
  const Duration step_time = time_.up_to(time_.chance(0.3) ? 50us : 300ms);
  const int count = 1 + static_cast<int>(time_.below(10));
  const bool ordered = cluster_.settings.store_outlives_node && time_.chance(0.3);
  const std::string order_key = ordered ? fmt::format("o{}", time_.below(3)) : "";
  for (const InstanceId id : cluster_.submit(node, process, step_time, count, order_key)) {
    submitted_.push_back(id);
  }
  time_.note(fmt::format("{} takes {} instances of '{}', up to {}", node.name(), count, process,
                         submitted_.back()));
}

store::WallTime Workload::wall_time() const {
  return time_.now().time_since_epoch() / 1ms;
}

void Workload::pause(Node& node) {
  const std::string& process =
      std::next(cluster_.catalog.begin(), time_.below(cluster_.catalog.size()))->first;
  const store::StoredPause pause{PauseKind::process, process, "",
                                 wall_time() + time_.up_to(3s) / 1ms};
  node.store->edit_settings([&](auto& settings) { store::set_pause(settings, pause); });
  time_.note(fmt::format("'{}' is paused until {}", process, pause.until));
}

void Workload::control(Node& node, InstanceId id, scheduler::Action action) {
  const std::optional<store::Instance> row = node.store->find(id);
  const auto change =
      row ? scheduler::control(*row, action, node.name(), wall_time()) : std::nullopt;
  if (!change) return;
  store::Transaction transaction{.changes = {*change}};
  const store::Instance changed = node.store->commit(transaction).changes.front().instance;
  time_.note(fmt::format("through {}, {} is {}", node.name(), id, change->events.back().outcome));
  if (action == scheduler::Action::terminate) {
    terminated.insert(id);
    node.post({}, [&node, changed] { node.scheduler.withdrawn({changed}); });
  } else {
    terminated.erase(id);
    node.post({}, [&node, changed] { node.scheduler.revived({changed}); });
  }
}

bool Workload::resume_all() {
  bool none = true;
  for (Node* node : cluster_.joined()) {
    for (const store::Instance& row :
         node->store->list({.states = {store::State::halted, store::State::interrupted}})) {
      control(*node, row.id, scheduler::Action::resume);
      none = false;
    }
  }
  return none;
}

bool Workload::trigger(Node& node) {
  try {
    const store::AgentRow row =
        node.store->ask_agent(agent, {store::AgentRequest::Kind::trigger}).row;
    time_.note(fmt::format("{} triggers the agent: ticket {}", node.name(), row.triggers));
    // With memory stores, a new coordinator may give out a ticket's number again.
    tickets.erase(tickets.lower_bound(row.triggers), tickets.end());
    tickets[row.triggers] = time_.now();
    node.post({}, [&node, row] { node.machines.agents.find(agent).changed(row); });
    return true;
  } catch (const store::Unreachable&) {
    return false;
  }
}

}  // namespace covey::sim
