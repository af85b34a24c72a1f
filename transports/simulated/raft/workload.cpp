#include "simulated/raft/workload.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "consensus/operations.h"

namespace covey::sim {

using namespace std::chrono_literals;
using raft::make_operation;
using raft::wire::Operation;
using raft::wire::Outcome;

/// Counts its commands, and shows each to the workload.
class RaftWorkload::Machine final : public StateMachine {
 public:
  explicit Machine(RaftWorkload& workload) : workload_(workload) {}

  std::string name() const override { return "counting"; }
  std::string apply(std::string_view command) override {
    workload_.note_applied(applied_++, std::string(command.substr(0, command.find('.'))));
    return snapshot();
  }
  std::string query(std::string_view /*question*/) const override { return snapshot(); }
  std::string snapshot() const override { return std::to_string(applied_); }
  void restore(std::string_view snapshot) override {
    applied_ = std::stoull(std::string(snapshot));
  }

 private:
  RaftWorkload& workload_;
  std::size_t applied_ = 0;
};

RaftWorkload::RaftWorkload(RaftCluster& cluster) : cluster_(cluster) {
  cluster.make_machine = [this](sim::Machine /*machine*/) {
    return std::make_shared<Machine>(*this);
  };
}

void RaftWorkload::start_any(RaftProcess& process) {
  static constexpr std::array kinds{
      &RaftWorkload::add,   &RaftWorkload::add, &RaftWorkload::count,   &RaftWorkload::count,
      &RaftWorkload::swap,  &RaftWorkload::get, &RaftWorkload::execute, &RaftWorkload::execute,
      &RaftWorkload::query, &RaftWorkload::lock};
  (this->*kinds[dice_.below(kinds.size())])(process);
}

void RaftWorkload::submit(RaftProcess& process, Operation operation, Check check) {
  const Duration timeout = dice_.up_to(dice_.chance(0.2) ? 100ms : 8s);
  process.call([=, this, &process](raft::Claims& claims) {
    claims.client().submit(operation, process.host().now() + timeout, [=, this](Outcome&& outcome) {
      if (outcome.failure() == Outcome::REFUSED) cluster_.report("refused: " + outcome.reason());
      check(outcome);
    });
  });
}

void RaftWorkload::check_rise(Rising& number, std::int64_t least_before, bool took_effect,
                              std::int64_t result) {
  if (!took_effect) {
    if (--number.most < number.least)
      cluster_.report("a write took effect twice, or despite failing");
    return;
  }
  if (!number.results.insert(result).second)
    cluster_.report(fmt::format("two writes gave {}", result));
  check_reading(number, least_before + 1, result);
}

void RaftWorkload::check_reading(Rising& number, std::int64_t least_before, std::int64_t result) {
  if (result < least_before || result > number.most) {
    cluster_.report(fmt::format("an operation gave {}, where {} to {} was possible", result,
                                least_before, number.most));
  }
  number.least = std::max(number.least, result);
}

void RaftWorkload::add(RaftProcess& process) {
  Operation operation = make_operation(Operation::ADD, "counter");
  operation.set_number(1);
  ++counter_.most;
  submit(process, operation, [this, least = counter_.least](const Outcome& outcome) {
    if (outcome.failure() == Outcome::UNCERTAIN) return;
    check_rise(counter_, least, outcome.done(), outcome.number());
  });
}

void RaftWorkload::count(RaftProcess& process) {
  submit(process, make_operation(Operation::COUNT, "counter"),
         [this, least = counter_.least](const Outcome& outcome) {
           if (outcome.failure() == Outcome::NONE) check_reading(counter_, least, outcome.number());
         });
}

void RaftWorkload::swap(RaftProcess& process) {
  Operation operation = make_operation(Operation::SWAP, "key");
  if (key_.least > 0) operation.set_expected(std::to_string(key_.least));
  operation.set_value(std::to_string(key_.least + 1));
  ++key_.most;
  submit(process, operation, [this, least = key_.least](const Outcome& outcome) {
    if (outcome.failure() != Outcome::UNCERTAIN) check_rise(key_, least, outcome.done(), least + 1);
  });
}

void RaftWorkload::get(RaftProcess& process) {
  submit(process, make_operation(Operation::GET, "key"),
         [this, least = key_.least](const Outcome& outcome) {
           if (outcome.failure() != Outcome::NONE) return;
           check_reading(key_, least, outcome.has_value() ? std::stoll(outcome.value()) : 0);
         });
}

void RaftWorkload::watch(RaftProcess& process, std::uint64_t revision, std::int64_t seen) {
  watched_[&process] = seen;
  Operation operation = make_operation(Operation::CHANGES, "k");
  operation.set_number(static_cast<std::int64_t>(revision));
  submit(process, operation, [=, this, &process](const Outcome& outcome) {
    if (outcome.failure() != Outcome::NONE) return watch(process, revision, seen);
    std::int64_t latest = outcome.listing() ? 0 : seen;
    for (const raft::wire::Change& change : outcome.changes()) {
      const std::int64_t before = std::exchange(latest, std::stoll(change.value()));
      if (!outcome.listing() && latest != before + 1)
        cluster_.report("a watch missed or repeated a change");
    }
    if (latest < seen) cluster_.report("a watch went back");
    watch(process, outcome.revision(), latest);
  });
}

void RaftWorkload::execute(RaftProcess& process) {
  const auto client = client_numbers_.try_emplace(&process, client_numbers_.size()).first->second;
  const std::string command = fmt::format("{} {}", client, ++last_number_);
  Operation operation = make_operation(Operation::COMMAND);
  operation.set_value(command + std::string(dice_.below(dice_.chance(0.05) ? 5000 : 100), '.'));
  ++commands_.most;
  submit(process, operation, [this, command, least = commands_.least](const Outcome& outcome) {
    if (outcome.failure() == Outcome::UNCERTAIN) return;
    const bool done = outcome.failure() == Outcome::NONE;
    const std::int64_t place = done ? std::stoll(outcome.value()) : 0;
    if (!done) never_applied_.insert(command);
    if (done && applied_.at(place - 1) != command)
      cluster_.report("a command got another's result");
    check_rise(commands_, least, done, place);
  });
}

void RaftWorkload::query(RaftProcess& process) {
  submit(process, make_operation(Operation::QUERY),
         [this, least = commands_.least](const Outcome& outcome) {
           if (outcome.failure() == Outcome::NONE)
             check_reading(commands_, least, std::stoll(outcome.value()));
         });
}

void RaftWorkload::note_applied(std::size_t place, const std::string& command) {
  if (place < applied_.size()) {
    if (applied_[place] != command) cluster_.report("two voters applied different commands");
    return;
  }
  applied_.push_back(command);
  const std::uint64_t number = std::stoull(command.substr(command.find(' ')));
  if (std::exchange(last_applied_[std::stoull(command)], number) >= number) {
    cluster_.report(fmt::format("the command '{}' was applied twice, or out of order", command));
  }
  if (never_applied_.contains(command)) cluster_.report("a command took effect despite failing");
}

void RaftWorkload::lock(RaftProcess& process) {
  const raft::Claims::Handle handle = ++last_number_;
  const bool queues = dice_.chance(0.7);
  const Duration wait = dice_.up_to(5s);
  const Duration lease = dice_.chance(0.7) ? 1s : 3s;
  process.call([=, this, &process](raft::Claims& claims) {
    const TimePoint now = process.host().now();
    claims.open(handle,
                {"lock", "", lease, queues, now + wait, now + 5s,
                 std::bind_front(&RaftWorkload::take_report, this, std::ref(process), handle)});
  });
}

/// A holder that was killed still counts until its lease ends, as its work may go on until then.
void RaftWorkload::take_report(RaftProcess& process, raft::Claims::Handle handle,
                               const raft::ClaimReport& report) {
  if (report.kind != raft::ClaimReport::Kind::held) return;
  const bool renewal = holding_.handle == handle;
  if (renewal && (report.token != holding_.token || dice_.now() > holding_.until + 1us)) {
    cluster_.report("a lock came back after its lease had run out");
  }
  if (!renewal && dice_.now() < holding_.until) cluster_.report("two members hold the lock");
  if (!renewal && report.until <= process.host().now()) cluster_.report("a lock came too late");
  if (!renewal && report.token <= holding_.token) cluster_.report("a fencing token did not rise");
  holding_ = {&process, handle, report.token, process.host().true_time(report.until)};
  have_held_.insert(&process);
  if (renewal) return;
  process.host().start_timer(dice_.up_to(dice_.chance(0.3) ? 4s : 50ms), [=, this, &process] {
    process.call([=, this](raft::Claims& claims) {
      if (holding_.handle == handle) holding_.until = {};
      claims.release(handle);
    });
  });
}

void RaftWorkload::give_up_locks(const RaftProcess& process) {
  if (holding_.process == &process) holding_.until = {};
}

void RaftWorkload::demand_progress(Duration limit) {
  const auto processes = cluster_.running();
  RaftProcess& chosen = *processes[dice_.below(processes.size())];
  have_held_.clear();
  TimePoint next_try;
  cluster_.await("lock for " + RaftProcess::name_of(chosen.machine()), limit, [&] {
    if (dice_.now() >= next_try) {
      next_try = dice_.now() + 2s;
      lock(chosen);
    }
    return have_held_.contains(&chosen);
  });
  for (RaftProcess* process : processes) {
    const Outcome outcome =
        cluster_.perform(*process, make_operation(Operation::COUNT, "counter"), limit);
    if (outcome.failure() != Outcome::NONE) throw Failure("a read failed: " + outcome.reason());
  }
  cluster_.await("watch that is up to date", limit, [&, least = key_.least] {
    return std::ranges::all_of(watched_, [&](const auto& entry) {
      return !entry.first->running() || entry.second >= least;
    });
  });
}

}  // namespace covey::sim
