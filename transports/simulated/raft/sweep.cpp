#include "simulated/raft/sweep.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "consensus/operations.h"
#include "consensus/voters.h"
#include "simulated/raft/workload.h"

namespace covey::sim {
namespace {

using namespace std::chrono_literals;

/// What a seed does besides the faults that all seeds have.
enum class RaftTheme { plain, changes_voters, loses_logs, troubles_holders, loses_any_logs };

struct RaftPlan {
  std::size_t voters;
  std::size_t replicas;  ///< The voters, and those that may become voters.
  std::size_t machines;
  RaftTheme theme;
  std::string stack;
};

RaftPlan choose_plan(Timeline dice, std::size_t voters) {
  RaftPlan plan;
  plan.voters = voters != 0 ? voters : std::array{1, 2, 3, 3, 3, 3, 3, 4, 5, 5}[dice.below(10)];
  plan.theme =
      dice.chance(0.04) ? RaftTheme::loses_any_logs : static_cast<RaftTheme>(dice.below(4));
  plan.replicas = plan.voters + (plan.theme == RaftTheme::changes_voters ? 2 : 0);
  plan.machines = plan.replicas + dice.below(2);
  plan.stack = tcp_stack(plan.machines);
  plan.stack.resize(plan.stack.rfind(':'));
  if (dice.chance(0.6)) plan.stack = "UDP:PING";
  if (dice.chance(0.7)) plan.stack += ":FD_SOCK";
  plan.stack += fmt::format(":RAFT(members=${{members}};log_dir=raft;max_log_size={})",
                            std::array{300, 1000, 4000, 1'000'000}[dice.below(4)]);
  return plan;
}

class RaftRun {
 public:
  RaftRun(RaftCluster& cluster, RaftPlan plan) : cluster_(cluster), plan_(std::move(plan)) {}

  void run() {
    for (Machine machine = 0; machine < plan_.voters; ++machine) {
      start(machine);
      if (dice_.chance(0.2)) cluster_.run_for(dice_.up_to(300ms));
    }
    if (plan_.theme != RaftTheme::plain || dice_.chance(0.8)) {
      cluster_.await("first start", 30s, [&] { return cluster_.in_step(); });
      // Every log must be durable, or losing the others would make it a first start again.
      if (plan_.theme == RaftTheme::loses_any_logs) cluster_.run_for(2s);
      start_the_rest();
    }
    for (std::size_t left = 4 + dice_.below(14); left > 0; --left) {
      strike();
      dice_.chance(0.5) ? run_to_next_event()
                        : run_loaded(dice_.up_to(dice_.chance(0.3) ? 2500ms : 200ms));
    }
    end_faults();
    if (plan_.theme == RaftTheme::loses_any_logs) return run_loaded(3s);
    workload_.demand_progress(90s);
    cluster_.await("voters in step", 60s, [&] { return all_voters_whole(); });
  }

 private:
  /// A disk that is damaged or copied must be refused, and its operator then empties it.
  void start(Machine machine, bool spoilt = false) {
    if (const RaftProcess* last = cluster_.at(machine)) {
      if (last->running()) return;
      check_failure(*last);
    }
    cluster_.disk(machine).repair();
    RaftProcess* process = nullptr;
    try {
      process = &cluster_.start(machine, machine < plan_.voters ? plan_.voters : plan_.replicas);
    } catch (const Error& error) {
      if (!spoilt) throw Failure(error.what());
      cluster_.wipe(machine);
      return start(machine);
    }
    process->host().set_clock_rate(std::array{0.96, 1.0, 1.04}[dice_.below(3)]);
    process->host().set_longest_job(dice_.chance(0.1) ? 300ms : dice_.chance(0.5) ? 20ms : 500us);
    if (dice_.chance(0.3)) workload_.watch(*process);
  }

  void start_the_rest() {
    for (Machine machine = 0; machine < plan_.machines; ++machine) start(machine);
  }

  static void check_failure(const RaftProcess& process) {
    if (process.failure().empty() || process.failure().ends_with("the disk has failed")) return;
    throw Failure(
        fmt::format("{} failed: {}", RaftProcess::name_of(process.machine()), process.failure()));
  }

  void start_operations() {
    const auto processes = cluster_.running();
    for (std::size_t left = 1 + dice_.below(3); left > 0 && !processes.empty(); --left) {
      workload_.start_any(*processes[dice_.below(processes.size())]);
    }
  }

  void run_loaded(Duration duration) {
    const Duration step = std::clamp<Duration>(duration / 8, 1ms, 150ms);
    for (Duration passed{}; passed < duration; passed += step) {
      start_operations();
      cluster_.run_for(step);
    }
  }

  /// Runs until just after the next election begins or ends, or the next commit.
  void run_to_next_event() {
    constexpr std::array kinds{&RaftInvariants::terms, &RaftInvariants::leaders,
                               &RaftInvariants::leaders, &RaftInvariants::commits};
    const auto count = std::bind_front(kinds[dice_.below(kinds.size())], &cluster_.invariants());
    const std::uint64_t before = count();
    start_operations();
    for (const TimePoint end = dice_.now() + 700ms; count() == before && dice_.now() < end;) {
      if (dice_.chance(0.01)) start_operations();
      cluster_.run_for(1ms);
    }
    start_operations();
    cluster_.run_for(dice_.up_to(dice_.chance(0.5) ? 1ms : 20ms));
  }

  void strike() {
    static constexpr std::array kinds{
        &RaftRun::degrade,        &RaftRun::isolate,     &RaftRun::isolate,
        &RaftRun::partition,      &RaftRun::pause,       &RaftRun::crash,
        &RaftRun::crash,          &RaftRun::crash_all,   &RaftRun::leave,
        &RaftRun::fail_disk,      &RaftRun::heal,        &RaftRun::heal,
        &RaftRun::heal,           &RaftRun::split_logs,  &RaftRun::start_the_rest,
        &RaftRun::start_the_rest, &RaftRun::follow_theme};
    if (dice_.chance(0.25)) follow_theme();
    (this->*kinds[dice_.below(kinds.size())])();
  }

  /// The leader is chosen most often.
  Machine any_machine() {
    const RaftProcess* leader = cluster_.leader();
    return leader != nullptr && dice_.chance(0.6) ? leader->machine() : dice_.below(plan_.machines);
  }

  void degrade() {
    const Conditions conditions{.delay = dice_.up_to(dice_.chance(0.3) ? 40ms : 1ms),
                                .jitter = dice_.up_to(dice_.chance(0.3) ? 60ms : 1ms),
                                .loss = std::array{0.0, 0.05, 0.2, 0.5}[dice_.below(4)],
                                .duplication = dice_.chance(0.5) ? 0.1 : 0};
    dice_.note(
        fmt::format("the network loses {}, delays {} us", conditions.loss, conditions.delay / 1us));
    for (Machine machine = 0; machine < plan_.machines; ++machine) {
      if (dice_.chance(0.8)) cluster_.network().conditions(machine) = conditions;
    }
  }

  void isolate() {
    const Machine machine = any_machine();
    if (dice_.chance(0.5)) heal();
    const bool hears = dice_.chance(0.2);
    const bool is_heard = !hears && dice_.chance(0.2);
    dice_.note(fmt::format("m{} is cut off{}", machine,
                           hears      ? ", but hears"
                           : is_heard ? ", but is heard"
                                      : ""));
    for (Machine other = 0; other < plan_.machines; ++other) {
      if (other != machine && !is_heard) cluster_.network().cut(machine, other);
      if (other != machine && !hears) cluster_.network().cut(other, machine);
    }
  }

  void partition() {
    if (dice_.chance(0.5)) heal();
    std::array<std::vector<Machine>, 2> sides;
    for (Machine machine = 0; machine < plan_.machines; ++machine)
      sides[dice_.below(2)].push_back(machine);
    std::string names;
    for (const Machine machine : sides[0]) names += " " + RaftProcess::name_of(machine);
    dice_.note("a partition sets apart" + names);
    cluster_.network().partition(sides[0], sides[1]);
  }

  /// Leaves two leaders in turn with entries that nobody else has, and then lets the first return.
  void split_logs() {
    RaftProcess* first = cluster_.leader();
    if (first == nullptr) return;
    heal();
    start_the_rest();
    dice_.note("each leader's messages are lost");
    cluster_.network().filter = [this](const Port& from, const Port& /*to*/,
                                       std::string_view /*frame*/) {
      const raft::Node* node = cluster_.at(from.machine)->node();
      return node == nullptr || !node->leading();
    };
    for (std::size_t left = dice_.below(8); left > 0; --left) workload_.start_any(*first);
    if (plan_.theme == RaftTheme::changes_voters) follow_theme();
    const std::uint64_t leaders = cluster_.invariants().leaders();
    for (int left = 700; left > 0 && cluster_.invariants().leaders() == leaders; --left)
      cluster_.run_for(1ms);
    cluster_.network().filter = nullptr;
    const RaftProcess* second = cluster_.leader();
    for (Machine other = 0; second != nullptr && other < plan_.machines; ++other) {
      if (other != second->machine()) cluster_.network().partition({second->machine()}, {other});
    }
    run_loaded(dice_.up_to(1500ms));
  }

  /// Stops a member for about a lease, while it and others hold the lock or wait for it.
  void trouble_holder() {
    const auto processes = cluster_.running();
    if (processes.empty()) return;
    for (int left = 3; left > 0; --left) workload_.lock(*processes[dice_.below(processes.size())]);
    cluster_.run_for(dice_.up_to(400ms));
    const RaftProcess* holder = workload_.holder();
    const Machine machine =
        holder != nullptr && dice_.chance(0.6) ? holder->machine() : any_machine();
    if (RaftProcess* process = cluster_.at(machine))
      process->pause(dice_.chance(0.8) ? 800ms + dice_.up_to(400ms) : 4s);
    cluster_.run_for(dice_.up_to(1500ms));
  }

  void heal() {
    dice_.note("the network heals");
    cluster_.network().heal();
  }

  void pause() {
    if (RaftProcess* process = cluster_.at(any_machine()))
      process->pause(dice_.up_to(dice_.chance(0.2) ? 5s : 1500ms));
  }

  void stop(Machine machine, bool loses_power) {
    if (RaftProcess* process = cluster_.at(machine)) process->kill();
    if (loses_power) cluster_.disk(machine).lose_power();
  }

  void crash() {
    const Machine machine = any_machine();
    stop(machine, dice_.chance(0.7));
    if (dice_.chance(0.6) && (machine < plan_.voters || cluster_.at(machine) != nullptr))
      start(machine);
  }

  void crash_all() {
    dice_.note("the voters lose power");
    for (Machine machine = 0; machine < plan_.replicas; ++machine) stop(machine, true);
    for (Machine machine = 0; machine < plan_.replicas; ++machine) {
      if (dice_.chance(0.8)) start(machine);
    }
  }

  void leave() {
    RaftProcess* process = cluster_.at(any_machine());
    if (process == nullptr) return;
    process->call([this, process](raft::Claims& /*claims*/) { workload_.give_up_locks(*process); });
    process->leave();
    leavers_.push_back(process);
  }

  void fail_disk() { cluster_.disk(any_machine()).fail_after(dice_.below(12)); }

  void follow_theme() {
    if (plan_.theme == RaftTheme::changes_voters) {
      for (std::size_t left = 1 + dice_.below(3); left > 0; --left) change_voters();
    } else if (plan_.theme == RaftTheme::troubles_holders) {
      trouble_holder();
    } else if (plan_.theme == RaftTheme::loses_any_logs && plan_.voters > 1) {
      lose_log(1 + dice_.below(plan_.voters - 1));
    } else if (plan_.theme == RaftTheme::loses_logs && plan_.voters > 2) {
      const Machine machine = any_machine();
      if (!backups_.contains(machine)) backups_.emplace(machine, cluster_.disk(machine).copied());
      if (machine < plan_.voters && all_voters_whole()) lose_log(machine);
    }
  }

  void change_voters() {
    RaftProcess* process = cluster_.at(any_machine());
    if (process == nullptr) return;
    const auto operation = raft::make_operation(
        dice_.chance(0.55) ? raft::wire::Operation::ADD_VOTER : raft::wire::Operation::REMOVE_VOTER,
        RaftProcess::name_of(dice_.below(plan_.replicas)));
    process->call([process, operation](raft::Claims& claims) {
      claims.client().submit(operation, process->host().now() + 2s,
                             [](raft::wire::Outcome&& /*any*/) {});
    });
  }

  void lose_log(Machine machine) {
    // After a loss of power, damage to the last writes cannot be told from their tearing.
    const bool had_power = cluster_.at(machine) != nullptr && cluster_.at(machine)->running();
    stop(machine, false);
    const auto backup = backups_.extract(machine);
    if (backup && dice_.chance(0.5)) {
      dice_.note(fmt::format("m{} is restored from a backup", machine));
      cluster_.disk(machine) = backup.mapped();
    } else if (dice_.chance(0.5) && had_power) {
      dice_.note(fmt::format("the disk of m{} is damaged", machine));
      cluster_.disk(machine).damage();
    } else {
      cluster_.wipe(machine);
    }
    start(machine, true);
  }

  /// Every listed voter is admitted and running, and has committed the list.
  bool all_voters_whole() {
    const RaftProcess* leader = cluster_.leader();
    if (leader == nullptr || !leader->node()->is_current()) return false;
    const raft::Log& log = leader->storage()->log();
    return std::ranges::all_of(log.voters().list(), [&](const raft::wire::Voter& voter) {
      const RaftProcess& process = *cluster_.at(std::stoul(voter.name().substr(1)));
      return process.node() != nullptr && process.storage()->id() == voter.log() &&
             process.node()->commit() >= log.voters_index();
    });
  }

  void end_faults() {
    heal();
    for (Machine machine = 0; machine < plan_.machines; ++machine) cluster_.disk(machine).repair();
    cluster_.await("end of the leaves", 60s,
                   [&] { return std::ranges::none_of(leavers_, &RaftProcess::running); });
    cluster_.await("end of the pauses", 10s, [&] {
      return std::ranges::none_of(cluster_.running(),
                                  [](RaftProcess* process) { return process->host().paused(); });
    });
    run_loaded(50ms);
    start_the_rest();
    for (RaftProcess* process : cluster_.running()) process->host().set_longest_job(5ms);
  }

  RaftCluster& cluster_;
  Timeline& dice_ = cluster_.timeline();
  const RaftPlan plan_;
  RaftWorkload workload_{cluster_};
  std::vector<RaftProcess*> leavers_;
  std::map<Machine, SimulatedDisk> backups_;
};

}  // namespace

SeedResult run_raft_seed(const Registry& registry, std::uint64_t seed, const SeedOptions& options) {
  const RaftPlan plan = choose_plan(Timeline(~seed), options.members);
  RaftCluster cluster(registry, plan.stack, seed);
  cluster.timeline().set_trace_sink(options.trace);
  cluster.timeline().note(
      fmt::format("{} voters on {} machines, with {}", plan.voters, plan.machines, plan.stack));
  SeedResult result;
  RaftRun run(cluster, plan);
  try {
    run.run();
  } catch (const std::exception& failure) {
    result.failure = failure.what();
  }
  result.trace_digest = cluster.timeline().trace_digest();
  return result;
}

}  // namespace covey::sim
