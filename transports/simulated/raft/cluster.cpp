#include "simulated/raft/cluster.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"

namespace covey::sim {
namespace {

constexpr Duration check_interval = std::chrono::milliseconds(1);

}  // namespace

RaftCluster::RaftCluster(const Registry& registry, std::string stack, std::uint64_t seed)
    : registry_(registry), stack_(std::move(stack)), timeline_(seed) {}

SimulatedDisk& RaftCluster::disk(Machine machine) {
  return *network_.disk(machine);
}

RaftProcess& RaftCluster::start(Machine machine, std::size_t voters, const std::string& name) {
  if (!stacks_.contains(voters)) {
    std::vector<std::string> names;
    names.reserve(voters);
    for (Machine voter = 0; voter < voters; ++voter) names.push_back(RaftProcess::name_of(voter));
    stacks_[voters] = resolve_stack(stack_, registry_, {{"members", config::join(names, ",")}});
  }
  RaftProcess& process = processes_.emplace_back(
      network_, machine, name.empty() ? RaftProcess::name_of(machine) : name, stacks_[voters],
      make_machine ? make_machine(machine) : nullptr);
  latest_[machine] = &process;
  if (process.storage() != nullptr) logs_[machine] = process.storage()->id();
  return process;
}

RaftProcess* RaftCluster::at(Machine machine) const {
  const auto found = latest_.find(machine);
  return found != latest_.end() ? found->second : nullptr;
}

std::vector<RaftProcess*> RaftCluster::running() const {
  std::vector<RaftProcess*> found;
  for (const auto& [machine, process] : latest_) {
    if (process->running()) found.push_back(process);
  }
  return found;
}

RaftProcess* RaftCluster::leader() const {
  RaftProcess* found = nullptr;
  for (const auto& [machine, process] : latest_) {
    if (process->node() == nullptr || !process->node()->leading()) continue;
    if (found == nullptr || process->node()->term() > found->node()->term()) found = process;
  }
  return found;
}

bool RaftCluster::in_step() const {
  const RaftProcess* leading = leader();
  return leading != nullptr && std::ranges::all_of(running(), [&](const RaftProcess* process) {
           return process->node() == nullptr ||
                  process->node()->commit() == leading->storage()->log().last();
         });
}

void RaftCluster::wipe(Machine machine) {
  timeline_.note(RaftProcess::name_of(machine) + " loses its log");
  invariants_.excuse(logs_[machine]);
  disk(machine).wipe();
}

std::vector<SimulatedDisk> RaftCluster::synced_disks() const {
  std::vector<SimulatedDisk> disks;
  for (const auto& [machine, disk] : network_.disks()) disks.push_back(disk->synced());
  return disks;
}

void RaftCluster::report(const std::string& failure) {
  if (failure_.empty()) failure_ = failure;
}

void RaftCluster::run_for(Duration duration) {
  for (Duration left = duration; left > Duration{}; left -= check_interval) {
    timeline_.run_for(std::min(left, check_interval));
    if (!failure_.empty()) throw Failure(failure_);
    replicas_.clear();
    for (const auto& [machine, process] : latest_) {
      if (process->node() != nullptr) replicas_.push_back(process);
    }
    invariants_.check(replicas_);
  }
}

Duration RaftCluster::await(std::string_view what, Duration limit,
                            const std::function<bool()>& condition) {
  const TimePoint start = timeline_.now();
  while (!condition()) {
    if (timeline_.now() - start > limit) {
      throw Failure(fmt::format("no {} within {} ms", what, limit / std::chrono::milliseconds(1)));
    }
    run_for(check_interval);
  }
  return timeline_.now() - start;
}

raft::wire::Outcome RaftCluster::perform(RaftProcess& process,
                                         const raft::wire::Operation& operation, Duration timeout) {
  const auto result = std::make_shared<std::optional<raft::wire::Outcome>>();
  process.call([=, &process](raft::Claims& claims) {
    claims.client().submit(
        operation, process.host().now() + timeout,
        [result](raft::wire::Outcome&& outcome) { *result = std::move(outcome); });
  });
  await("outcome", 2 * timeout, [&] { return result->has_value(); });
  return **result;
}

}  // namespace covey::sim
