#include "simulated_scheduler/cluster.h"

#include <fmt/core.h>

#include <algorithm>

namespace covey::sim {
namespace {

constexpr Duration view_delay = std::chrono::milliseconds(5);
constexpr Duration condition_interval = std::chrono::milliseconds(20);

}  // namespace

scheduler::ProcessDefinition plain_process(const std::string& name, int steps) {
  scheduler::ProcessDefinition process{name};
  for (int step = 1; step <= steps; ++step) {
    process.steps.push_back(
        {fmt::format("s{}", step), [](const StepContext& context) { return context.document; }});
  }
  return process;
}

Cluster::Cluster(std::uint64_t seed) : time(seed) {
  stores.emplace_back(store::Options{"memory"});
}

Node& Cluster::add(const std::string& name) {
  scheduler::Settings own = settings;
  own.node = name;
  Node& node = nodes_.emplace_back(*this, own, catalog, fmt::format("run{}", nodes_.size()));
  node.store = own.shared_store ? &stores.front() : &stores.emplace_back(store::Options{"memory"});
  latest_[name] = &node;
  return node;
}

void Cluster::start(int count) {
  for (int number = 1; number <= count; ++number) add(fmt::format("n{}", number));
  run_until([&] { return std::ssize(joined()) >= count; }, 4 * store::longest_renewal_interval);
  time.run_for(std::chrono::milliseconds(200) + load_delay);
}

void Cluster::kill(Node& node) {
  const bool was_member = node.joined();
  node.process->alive = false;
  if (was_member) install_views({node.name()});
}

Node* Cluster::find(const std::string& name) {
  const auto found = latest_.find(name);
  return found == latest_.end() ? nullptr : found->second;
}

std::vector<Node*> Cluster::joined() {
  std::vector<Node*> members;
  for (Node& node : nodes_) {
    if (node.joined()) members.push_back(&node);
  }
  return members;
}

void Cluster::install_views(const std::vector<std::string>& departed) {
  for (Node* node : joined()) node->install_view(view_delay, departed);
}

std::vector<InstanceId> Cluster::submit(Node& node, const std::string& process, Duration step_time,
                                        int count) {
  const scheduler::ProcessDefinition& definition = node.core.catalog().at(process);
  const Bytes document(std::to_string(step_time / std::chrono::microseconds(1)));
  const store::Instance row{.process = process,
                            .owner = node.name(),
                            .queue = definition.queue,
                            .weight = definition.weight,
                            .recovery = definition.recovery};
  store::Batch batch;
  batch.submissions.assign(count, {row, document});
  std::vector<InstanceId> ids;
  std::vector<store::Instance> rows;
  for (store::Outcome& outcome : node.store->commit(batch).submissions) {
    records[ids.emplace_back(outcome.instance.id)].submitted = time.now();
    rows.push_back(std::move(outcome.instance));
  }
  node.after({}, [rows, document](scheduler::Core& core) {
    core.stored(rows, std::vector(rows.size(), document));
  });
  return ids;
}

bool Cluster::run_until(const std::function<bool()>& condition, Duration limit) {
  for (const TimePoint end = time.now() + limit; !condition(); time.run_for(condition_interval)) {
    if (time.now() >= end) return false;
  }
  return true;
}

bool Cluster::run_out(Duration limit) {
  auto next = records.begin();
  const auto active = [&](InstanceId id) {
    return std::ranges::any_of(stores, [&](store::Store& store) {
      const std::optional<store::Instance> row = store.find(id);
      return row && store::is_active(row->state);
    });
  };
  return run_until(
      [&] {
        while (next != records.end() && !active(next->first)) ++next;
        return next == records.end();
      },
      limit);
}

std::int64_t Cluster::count(store::State state) {
  std::int64_t total = 0;
  for (store::Store& store : stores) {
    for (const store::Tally& tally : store.tally({.states = {state}})) total += tally.count;
  }
  return total;
}

std::uint64_t Cluster::moves() const {
  std::uint64_t total = 0;
  for (const Node& node : nodes_) total += node.core.counters().handed_off;
  return total;
}

std::map<std::string, int> Cluster::starts_by_node() const {
  std::map<std::string, int> counts;
  for (const auto& [id, record] : records) {
    for (const Record::Start& start : record.starts) ++counts[start.node];
  }
  return counts;
}

}  // namespace covey::sim
