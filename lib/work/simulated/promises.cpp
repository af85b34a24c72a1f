#include "simulated_work/promises.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "agents/records.h"

namespace covey::sim {
namespace {

using store::State;

constexpr std::size_t all_letters = 1000;

std::ptrdiff_t count_events(const std::vector<store::Event>& history, const std::string& outcome) {
  return std::ranges::count(history, outcome, &store::Event::outcome);
}

}  // namespace

WorkPromises::WorkPromises(Cluster& cluster, const Workload& workload,
                           const WorkPlacement& placement, WorkTurns& turns)
    : cluster_(cluster), workload_(workload), placement_(placement), turns_(turns) {
  cluster.database.on_commit = [this](const auto& transaction, const auto& outcomes) {
    check_commit(transaction, outcomes);
    if (const std::string broken = turns_.check_commit(transaction, outcomes); !broken.empty())
      fail(broken);
  };
  cluster.database.on_agent_write = [this](const auto& before, auto& tables) {
    check_agent_write(before, tables);
  };
}

void WorkPromises::fail(const std::string& text) {
  cluster_.time.note("BROKEN: " + text);
  if (failure_.empty()) failure_ = text;
}

/// A node that has lost its lease changes no instance.
void WorkPromises::check_commit(const store::Transaction& transaction,
                                const store::Outcomes& outcomes) {
  const std::string& caller = cluster_.database.caller;
  if (caller.empty()) return;
  const std::vector<store::Lease> leases = cluster_.database.leases();
  const bool holds_lease = std::ranges::count(leases, caller, &store::Lease::holder) > 0;
  for (std::size_t i = 0; i < outcomes.changes.size(); ++i) {
    const store::Instance& row = outcomes.changes[i].instance;
    if (!outcomes.changes[i].applied()) continue;
    cluster_.time.note(fmt::format("{} commits {}: {} at step {} on {}, from epoch {}", caller,
                                   row.id, to_string(row.state),
                                   process::decode_position(row.position).step, row.owner,
                                   transaction.changes[i].instance.epoch));
    if (!holds_lease) fail(fmt::format("{} changed instance {} without a lease", caller, row.id));
  }
}

/// Only the lock holder moves an agent on, and a pass ends only when its jobs have.
void WorkPromises::check_agent_write(const store::AgentRow& before, store::AgentTables& tables) {
  const store::AgentRow after = tables.row();
  if (after.record == before.record && after.posted == before.posted) return;
  const std::string& caller = cluster_.database.caller;
  if (after.lock.holder != caller) fail(caller + " wrote the agent's record without its lock");
  const agents::PassRecord was = agents::state_of(before).record;
  const agents::PassRecord is = agents::state_of(after).record;
  if (is.passes < was.passes || is.served < was.served) fail("the agent's record went back");
  if (is.served > was.served) {
    check_pass(workload_.tickets.at(is.served), tables.letters("", all_letters));
  }
}

/// Every job has succeeded since the trigger, or is a dead letter.
void WorkPromises::check_pass(TimePoint asked, const std::vector<store::LetterRow>& letters) {
  for (const std::string& key : workload_.job_keys) {
    const auto since = [&](TimePoint began) { return began >= asked; };
    if (std::ranges::none_of(cluster_.job_runs[key], since) &&
        std::ranges::count(letters, key, &store::LetterRow::key) == 0) {
      return fail(fmt::format("a pass ended without job {}", key));
    }
  }
}

std::string WorkPromises::unsettled() {
  for (Node& node : cluster_.nodes()) {
    if (!node.process->alive) continue;
    if (!node.joined()) return node.name() + " has not started";
    const auto active = node.store->list({.states = store::active_states()}, {.limit = 1});
    for (const store::Instance& row : active) {
      return fmt::format("instance {} is still {} on {}", row.id, to_string(row.state), row.owner);
    }
    if (node.scheduler.instances_in_memory() > 0) return node.name() + " still holds an instance";
    const AgentStatus agent = node.machines.agents.status().front();
    if (agent.state != "idle" || agent.served < agent.triggers) {
      return fmt::format("{} sees the agent {}, with {} jobs pending", node.name(), agent.state,
                         agent.pending);
    }
  }
  return {};
}

void WorkPromises::check_end(const WorkFaults* faults) {
  for (const Node& node : cluster_.nodes()) {
    if (!node.scheduler.failure().empty()) fail(node.name() + ": " + node.scheduler.failure());
    if (node.scheduler.counters().malformed > 0) fail(node.name() + " got a malformed message");
  }
  if (const std::string left = turns_.check_end(); !left.empty()) fail(left);
  for (const auto& [id, record] : cluster_.records) {
    check_instance(id, faults);
    check_places(id, record, faults);
  }
  const store::AgentReply reply = cluster_.joined().front()->store->ask_agent(
      Workload::agent, {store::AgentRequest::Kind::list_letters, "", all_letters});
  check_pass(workload_.tickets.rbegin()->second, reply.letters);
  // The last pass ran after the faults, so it clears the letters that they caused.
  for (const store::LetterRow& letter : reply.letters) {
    if (!workload_.bad_jobs.contains(letter.key))
      fail("good job " + letter.key + " is a dead letter");
  }
  if (faults != nullptr) return;
  for (const auto& [key, runs] : cluster_.job_runs) {
    if (!runs.empty() && std::ssize(runs) != reply.row.pass) {
      fail(fmt::format("job {} ran {} times in {} passes", key, runs.size(), reply.row.pass));
    }
  }
}

/// An instance has ended, unless its memory store has: by a kill, or by a drain that said so.
void WorkPromises::check_instance(InstanceId id, const WorkFaults* faults) {
  bool excused = false;
  for (auto node = cluster_.nodes().rbegin(); node != cluster_.nodes().rend(); ++node) {
    const std::optional<store::Instance> row = node->store->find(id);
    if (row && store::is_finished(row->state)) {
      const std::vector<store::Event> history = node->store->history(id);
      if (faults == nullptr && count_events(history, "interrupted") > 0) {
        fail(fmt::format("instance {} was interrupted, though nothing failed", id));
      }
      check_result(*node->store, *row);
      // An ended memory store has a copy of what it handed over, which may lack the last starts.
      if (node->store->shared() || node->process->alive) check_starts(*row, history);
      return;
    }
    if (!row || faults == nullptr || node->store->shared() || node->process->alive) continue;
    excused = excused || faults->killed.contains(&*node) || node->stopped_with_warning;
  }
  if (!excused) fail(fmt::format("instance {} was lost in silence", id));
}

/// No step runs outside its mandatory pin, or in a queue that has been closed since before its
/// instance was submitted. An earlier instance may have been given its thread just in time.
void WorkPromises::check_places(InstanceId id, const Record& record, const WorkFaults* faults) {
  for (const Record::Start& start : record.starts) {
    if (!placement_.allows(start.step, start.node))
      fail(fmt::format("instance {} ran {} on {}, outside its pin", id, start.step, start.node));
    if (faults == nullptr) continue;
    for (const WorkFaults::ClosedQueue& closed : faults->closed_queues) {
      if (closed.node == start.by && closed.queue == record.queue &&
          closed.from < record.submitted && start.time < closed.until)
        fail(fmt::format("instance {} ran in a closed queue of {}", id, start.node));
    }
  }
}

/// A termination stands, and a result is made by each step of the instance's first version once, in
/// order.
void WorkPromises::check_result(store::Store& store, const store::Instance& row) {
  const bool ordered = workload_.terminated.contains(row.id);
  if (row.state == State::terminated) {
    if (ordered || row.recovery == store::Recovery::terminate) return;
    return fail(fmt::format("instance {} was terminated, and nobody asked for it", row.id));
  }
  if (ordered) return fail(fmt::format("instance {} completed after its termination", row.id));
  const auto documents = store.documents(std::array{row.original, row.document});
  std::string expected(documents[0].value_or(Bytes()).view());
  for (const std::string& step : cluster_.records.at(row.id).steps) expected += " " + step;
  const Bytes result = documents[1].value_or(Bytes());
  if (result.view() != expected) {
    fail(fmt::format("instance {} ended as '{}', not '{}'", row.id, result.view(), expected));
  }
}

/// A step runs again only for a reason that the instance's history shows.
void WorkPromises::check_starts(const store::Instance& row,
                                const std::vector<store::Event>& history) {
  const std::ptrdiff_t steps = std::ssize(cluster_.records.at(row.id).steps);
  const std::ptrdiff_t recorded = count_events(history, "ok") + count_events(history, "failed");
  const std::ptrdiff_t cut_short =
      count_events(history, "interrupted") + count_events(history, "terminated");
  const std::ptrdiff_t steps_per_commit =
      cluster_.catalog.at(row.process).save_each_step ? 1 : steps;
  const std::ptrdiff_t starts = std::ssize(cluster_.records.at(row.id).starts);
  if (starts > recorded + cut_short * steps_per_commit) {
    fail(fmt::format("instance {} started {} steps, of which its history explains {}", row.id,
                     starts, recorded + cut_short * steps_per_commit));
  }
  // What ran before a termination or a restart must not count for the run after it.
  std::ptrdiff_t ok_in_run = 0;
  for (const store::Event& event : history) {
    const bool rewound = event.outcome == "restarted" || (event.outcome == "interrupted" &&
                                                          row.recovery == store::Recovery::restart);
    ok_in_run = rewound ? 0 : ok_in_run + (event.outcome == "ok" ? 1 : 0);
    if (ok_in_run > steps) {
      return fail(fmt::format("instance {} has two successes of one step", row.id));
    }
  }
}

}  // namespace covey::sim
