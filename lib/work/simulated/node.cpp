#include "simulated_work/node.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "runtime/environment_fault.h"
#include "simulated_work/cluster.h"

namespace covey::sim {

Node::Node(Cluster& cluster, const std::string& name, int run)
    : cluster_(cluster),
      name_(name),
      holder_(runtime::holder_name(name, fmt::format("run{}", run))),
      machines(machine_options(), *this),
      store(&cluster.stores.front()) {
  if (!cluster.settings.store_outlives_node) {
    auto memory = std::make_unique<store::ClusterMemory>(name, "simulated", InstanceId{run} << 32,
                                                         static_cast<PeerLink&>(*this));
    memory_ = memory.get();
    store = &cluster.stores.emplace_back(std::move(memory));
    for (const agents::AgentSettings& agent : cluster.agents) store->open_agent(agent.id);
  }
  cluster.time.after({}, process, [this] { tick(); });
}

node::StateMachines::Options Node::machine_options() {
  node::StateMachines::Options options{
      holder_,
      cluster_.settings,
      timed_catalog(),
      {cluster_.agents, "memory", "simulated", cluster_.settings.store_outlives_node}};
  options.scheduler.node = name_;
  if (cluster_.site_of) options.scheduler.site = cluster_.site_of(name_);
  options.agents.broker =
      cluster_.broker->client(process, [this](Duration time) { work_time_ += time; });
  for (agents::AgentSettings& agent : options.agents.agents) time_jobs(agent);
  options.sources = {cluster_.sources, "simulated", cluster_.files_for(*this),
                     [this](store::Store&) { return cluster_.wall_time(); }};
  return options;
}

process::Catalog Node::timed_catalog() {
  process::Catalog catalog = cluster_.catalog;
  for (auto& [process_name, definition] : catalog) {
    for (process::StepDefinition& step : definition.steps) time_step(step);
  }
  for (auto& [step_name, step] : catalog.steps) time_step(step);
  for (auto& [participant_name, step] : catalog.participants) time_step(step);
  return catalog;
}

void Node::reload() {
  scheduler.definitions().reload(timed_catalog());
  machines.sources.reload(cluster_.sources);
}

/// Makes the step take as long as its document says, and records its starts.
void Node::time_step(process::StepDefinition& step) {
  if (!step.service) return;
  step.service = [this, service = step.service](const StepContext& context) {
    if (short_of_descriptors) throw runtime::EnvironmentFault("too many open files");
    cluster_.records[context.instance].starts.push_back(
        {name_, std::string(context.step), now(), context.attempt, this});
    spend(context.document.view());
    return service(context);
  };
}

/// Makes each job take as long as its data says, and records those that the node lives to finish.
void Node::time_jobs(agents::AgentSettings& agent) {
  agent.code.execute_job = [this, run = agent.code.execute_job](const Criteria& criteria,
                                                                const Job& job) {
    if (short_of_descriptors) throw runtime::EnvironmentFault("too many open files");
    const TimePoint began = now();
    spend(job.data);
    run(criteria, job);
    cluster_.time.after(work_time_, process,
                        [this, began, key = job.key] { cluster_.job_runs[key].push_back(began); });
  };
}

void Node::spend(std::string_view text) {
  double microseconds = 0;
  std::from_chars(text.data(), text.data() + text.size(), microseconds);
  work_time_ += std::chrono::microseconds(static_cast<std::int64_t>(microseconds * slowness));
}

void Node::handle(const runtime::Action& event) {
  if (scheduler.phase() == Scheduler::Phase::stopped) return;
  warned_ = false;
  event();
  machines.advance();
  stopped_with_warning = warned_ && scheduler.phase() == Scheduler::Phase::stopped;
}

void Node::tick() {
  handle([] {});
  if (scheduler.phase() == Scheduler::Phase::stopped) return cluster_.kill(*this);
  if (scheduler.phase() == Scheduler::Phase::claimed) {
    joined_ = true;
    cluster_.connect(*this);
    install_view(cluster_.members());
    scheduler.open();
  }
  cluster_.time.after(node::StateMachines::tick_interval, process, [this] { tick(); });
}

void Node::post(Duration delay, runtime::Action event) {
  cluster_.time.after(delay, process, [this, event = std::move(event)] { handle(event); });
}

void Node::install_view(std::vector<Node*> members) {
  std::vector<std::string> departed;
  for (const Node* old : view_) {
    if (std::ranges::count(members, old) == 0) departed.push_back(old->name());
  }
  view_ = std::move(members);
  scheduler.on_load_view(departed);
  machines.on_view(this->members(), departed);
}

std::vector<std::string> Node::members() const {
  std::vector<std::string> names;
  for (const Node* member : view_) {
    if (admits(*member)) names.push_back(member->name());
  }
  return names;
}

bool Node::admits(const Node& other) const {
  return memory_ != nullptr || &other == this || admitted_.contains(other.holder_);
}

void Node::admit(const std::vector<std::string>& holders) {
  const std::size_t before = admitted_.size();
  admitted_.insert(holders.begin(), holders.end());
  if (joined() && admitted_.size() > before) post({}, [this] { install_view(view_); });
}

TimePoint Node::now() const {
  return cluster_.time.now() + work_time_;
}

store::WallTime Node::wall_time() const {
  return (now().time_since_epoch() + cluster_.wall_clock_offset + clock_error) /
         std::chrono::milliseconds(1);
}

std::int64_t Node::random() {
  return static_cast<std::int64_t>(cluster_.time.random() >> 1 | 1);
}

void Node::log(LogLevel level, const std::string& text) {
  cluster_.time.note(fmt::format("{}: {}", name_, text));
  log_lines.push_back(text);
  if (level >= LogLevel::warning) warned_ = true;
}

Node* Node::reachable(const std::string& node) {
  const auto member = std::ranges::find(view_, node, &Node::name);
  if (member == view_.end() || !admits(**member)) return nullptr;
  return cluster_.connected(*this) && cluster_.connected(**member) ? *member : nullptr;
}

void Node::announce(std::string data) {
  if (!cluster_.connected(*this)) return;
  const auto shared = std::make_shared<const std::string>(std::move(data));
  for (Node* peer : cluster_.members()) {
    if (peer == this) continue;
    peer->post(cluster_.load_delay, [this, peer, shared] {
      if (peer->admits(*this)) peer->scheduler.on_announcement(name_, *shared);
    });
  }
}

void Node::send(runtime::Topic topic, const std::string& node, std::string data) {
  Node* target = node == name_ ? this : reachable(node);
  if (target == nullptr) return;
  if (topic == runtime::Topic::scheduler && cluster_.loses &&
      cluster_.loses(name_, node, *scheduler::decode_message(data))) {
    return;
  }
  const Duration delay = target == this ? Duration{} : cluster_.message_delay;
  target->post(delay, [this, target, topic, data = std::move(data)] {
    if (target->admits(*this)) target->machines.on_message(topic, name_, data);
  });
}

std::string Node::request(const std::string& node, const std::string& data) {
  Node* target = reachable(node);
  if (target != nullptr && target->process->paused) {
    // A frozen node finds the request in its socket when it thaws.
    notify(node, data);
  } else if (target != nullptr) {
    std::string answer = target->memory_->serve(name_, data);
    if (!cluster_.time.chance(cluster_.database.lost_replies)) return answer;
  }
  throw store::Unreachable("no answer from the memory store of " + node);
}

void Node::notify(const std::string& node, const std::string& data) {
  Node* target = reachable(node);
  if (target == nullptr) return;
  cluster_.time.after(cluster_.message_delay, target->process,
                      [this, target, data] { target->memory_->serve(name_, data); });
}

void Node::with_store(runtime::Lane lane, runtime::StoreCall call, runtime::StoreDone done) {
  const Duration half = cluster_.store_delay / 2;
  TimePoint arrives = now() + half;
  if (lane == runtime::Lane::unordered) {
    arrives += cluster_.time.up_to(cluster_.store_delay);
    most_unordered_calls = std::max(most_unordered_calls, ++unordered_calls_);
    done = [this, report = std::move(done)](const runtime::StoreResult& result) {
      --unordered_calls_;
      report(result);
    };
  } else {
    TimePoint& free = lane_free_.at(static_cast<std::size_t>(lane));
    arrives = std::max(arrives, free + half);
    free = arrives + half;
  }
  auto arrive = [this, half, call = std::move(call), done = std::move(done)] {
    post(half, [done, result = call_store(call)] { done(result); });
  };
  // A call that is on its way to a database takes effect even if its node dies.
  const bool in_process = memory_ != nullptr || freezes_calls;
  cluster_.time.after(arrives - now(), in_process ? process : nullptr, std::move(arrive));
}

runtime::StoreResult Node::call_store(const runtime::StoreCall& call) {
  if (memory_ == nullptr && (!store_reachable || !cluster_.store_up)) {
    return {runtime::StoreResult::Kind::unreachable, "the simulated store is away"};
  }
  cluster_.database.caller = holder_;
  runtime::StoreResult result = runtime::attempt(call, *store);
  cluster_.database.caller.clear();
  return result;
}

void Node::execute(runtime::Action work, runtime::Action done, runtime::AtStop /*at_stop*/) {
  work();
  post(std::exchange(work_time_, {}), std::move(done));
}

}  // namespace covey::sim
