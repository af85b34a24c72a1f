#include "consensus/voter_changes.h"

#include <fmt/core.h>

#include <algorithm>

#include "consensus/operations.h"
#include "consensus/voters.h"

namespace covey::raft {
namespace {

void propose_voters(const Context& context, Replicator& leader, wire::Voters voters, LogLevel level,
                    const std::string& news) {
  context.environment.log(level, news);
  wire::Entry entry;
  *entry.mutable_voters() = std::move(voters);
  leader.propose(std::move(entry));
}

void give_vote(const Context& context, Replicator& leader, const Replica& newcomer) {
  wire::Voters voters = context.storage.log().voters();
  wire::Voter& voter =
      *std::ranges::find(*voters.mutable_list(), newcomer.name, &wire::Voter::name);
  const bool replaces = voter.log() != 0;
  voter.set_log(replaces ? 0 : newcomer.log);
  propose_voters(context, leader, std::move(voters), replaces ? LogLevel::warning : LogLevel::info,
                 replaces ? newcomer.name + " has lost its log, whose vote is taken away"
                          : newcomer.name + " has caught up, and becomes a voter");
}

wire::Outcome refusal(std::string reason) {
  return make_failure(wire::Outcome::REFUSED, std::move(reason));
}

wire::Outcome add_voter(const Context& context, Replicator& leader, const std::string& name) {
  wire::Voters voters = context.storage.log().voters();
  const wire::Voter* listed = find_voter(voters, name);
  if (listed != nullptr && listed->log() != 0) return {};
  if (std::ranges::count(context.peers.replicas(), name, &Replica::name) == 0) {
    return refusal(fmt::format("start {} first, with its name in its stack's members", name));
  }
  if (listed == nullptr) {
    if (voters.list().size() >= int{max_voters}) {
      return refusal(fmt::format("there can be at most {} voters", max_voters));
    }
    voters.add_list()->set_name(name);
    propose_voters(context, leader, std::move(voters), LogLevel::info, name + " is being added");
  }
  return make_failure(wire::Outcome::AGAIN, name + " has not yet caught up");
}

wire::Outcome remove_voter(const Context& context, Replicator& leader, const std::string& name) {
  wire::Voters voters = context.storage.log().voters();
  const auto listed = std::ranges::find(*voters.mutable_list(), name, &wire::Voter::name);
  if (listed == voters.mutable_list()->end()) return {};
  voters.mutable_list()->erase(listed);
  const auto present = [&](LogId log) { return leader.hears(log) && context.peers.find_log(log); };
  if (!is_majority(voters, present)) {
    return refusal(fmt::format("without {}, no majority of the voters would be running", name));
  }
  propose_voters(context, leader, std::move(voters), LogLevel::info, name + " is being removed");
  return make_failure(wire::Outcome::AGAIN);
}

}  // namespace

void admit_voters(const Context& context, Replicator& leader) {
  std::set<LogId> learners;
  const Replica* ready = nullptr;
  for (const Replica& replica : context.peers.replicas()) {
    const wire::Voter* voter = find_voter(context.storage.log().voters(), replica.name);
    // While the voter's own log is in the view, a second member of its name is a mistake.
    if (voter == nullptr || context.peers.find_log(voter->log()) != nullptr) continue;
    learners.insert(replica.log);
    if (leader.is_in_step(replica.log)) ready = &replica;
  }
  leader.set_learners(std::move(learners));
  if (ready != nullptr && leader.may_change_voters()) give_vote(context, leader, *ready);
}

wire::Outcome manage_voters(const Context& context, Replicator& leader,
                            const wire::Operation& operation) {
  if (!leader.may_change_voters()) return make_failure(wire::Outcome::AGAIN);
  if (operation.kind() == wire::Operation::ADD_VOTER)
    return add_voter(context, leader, operation.name());
  if (changes_voters(operation)) return remove_voter(context, leader, operation.name());
  // A leader that has been removed is about to step down.
  if (!votes(context.storage.log().voters(), context.storage.id()))
    return make_failure(wire::Outcome::AGAIN);
  wire::Outcome outcome;
  *outcome.mutable_voters() = context.storage.log().voters();
  outcome.set_value(context.settings.name);
  outcome.set_number(static_cast<std::int64_t>(context.storage.state().term()));
  for (const wire::Voter& voter : outcome.voters().list()) {
    if (leader.hears(voter.log()) && context.peers.find_log(voter.log()) != nullptr) {
      outcome.add_present(voter.name());
    }
  }
  return outcome;
}

}  // namespace covey::raft
