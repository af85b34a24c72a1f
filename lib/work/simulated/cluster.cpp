#include "simulated_work/cluster.h"

#include <fmt/core.h>

#include <algorithm>

namespace covey::sim {
namespace {

constexpr Duration view_delay = std::chrono::milliseconds(5);
constexpr Duration condition_interval = std::chrono::milliseconds(20);

SharedStore& open_shared(std::list<store::Store>& stores, Timeline& time) {
  auto backend = std::make_unique<SharedStore>(time);
  SharedStore& shared = *backend;
  stores.emplace_back(std::move(backend));
  return shared;
}

}  // namespace

process::ProcessDefinition plain_process(const std::string& name, int steps) {
  process::ProcessDefinition process{name};
  for (int step = 1; step <= steps; ++step) {
    process.steps.push_back(
        {fmt::format("s{}", step), [](const StepContext& context) { return context.document; }});
    process.steps.back().in_process = false;
  }
  return process;
}

Cluster::Cluster(std::uint64_t seed) : time(seed), database(open_shared(stores, time)) {}

Node& Cluster::add(const std::string& name) {
  Node& node = nodes_.emplace_back(*this, name, static_cast<int>(nodes_.size()) + 1);
  latest_[name] = &node;
  return node;
}

void Cluster::start(int count) {
  for (int number = 1; number <= count; ++number) add(fmt::format("n{}", number));
  run_until([&] { return std::ssize(joined()) >= count; }, 4 * store::longest_renewal_interval);
  time.run_for(std::chrono::milliseconds(200) + load_delay);
}

void Cluster::kill(Node& node) {
  node.process->alive = false;
  disconnect(node);
}

void Cluster::connect(Node& node, bool oldest) {
  members_.insert(oldest ? members_.begin() : members_.end(), &node);
  install_views();
}

void Cluster::disconnect(Node& node) {
  if (std::erase(members_, &node) > 0) install_views();
}

bool Cluster::connected(const Node& node) const {
  return std::ranges::count(members_, &node) > 0;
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

void Cluster::install_views() {
  for (Node* node : members_) {
    node->post(view_delay, [node, members = members_] { node->install_view(members); });
  }
}

std::vector<InstanceId> Cluster::submit(Node& node, const std::string& process, Duration step_time,
                                        int count, const std::string& order_key) {
  const store::VersionId own = node.scheduler.definitions().versions.own(process);
  const std::optional<store::Version> newer = process::newer_version(*node.store, process, own);
  const process::ProcessDefinition definition =
      *node.scheduler.choose_version(process, own, newer).version;
  const Bytes document(std::to_string(step_time / std::chrono::microseconds(1)));
  const store::Instance row{.process = process,
                            .owner = node.name(),
                            .queue = definition.queue,
                            .weight = definition.weight,
                            .recovery = definition.recovery,
                            .version = definition.version,
                            .order_key = order_key};
  store::Transaction transaction;
  transaction.submissions.assign(count, {row, document});
  std::vector<InstanceId> ids;
  std::vector<store::Instance> rows;
  for (store::Outcome& outcome : node.store->commit(transaction).submissions) {
    Record& record = records[ids.emplace_back(outcome.instance.id)] = {time.now()};
    record.queue = definition.queue;
    for (const process::StepDefinition& step : definition.steps) record.steps.push_back(step.name);
    rows.push_back(std::move(outcome.instance));
  }
  node.post({}, [&node, rows, document] {
    node.scheduler.stored(rows, std::vector(rows.size(), document));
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
  for (const Node& node : nodes_) total += node.scheduler.counters().handed_off;
  return total;
}

store::WallTime Cluster::wall_time() const {
  return (time.now().time_since_epoch() + wall_clock_offset) / std::chrono::milliseconds(1);
}

std::shared_ptr<intake::Files> Cluster::files_for(Node& node) {
  const auto own = own_file_systems.find(node.name());
  return (own == own_file_systems.end() ? file_system : own->second)
      .client([this, &node](const char* call, const intake::Path& path) {
        if (node.process->alive && before_file_call) before_file_call(node, call, path);
        if (!node.process->alive) throw Error("the node has been killed");
      });
}

std::map<std::string, int> Cluster::starts_by_node() const {
  std::map<std::string, int> counts;
  for (const auto& [id, record] : records) {
    for (const Record::Start& start : record.starts) ++counts[start.node];
  }
  return counts;
}

}  // namespace covey::sim
