#include "simulated/raft/invariants.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/hash.h"
#include "consensus/voters.h"
#include "simulated/group.h"

namespace covey::sim {
namespace {

/// Reading the disks is slow, so it is done for one commit in so many.
constexpr raft::Index disk_check_interval = 8;

[[noreturn]] void accuse(const RaftProcess& replica, const std::string& fault) {
  throw Failure(RaftProcess::name_of(replica.machine()) + " " + fault);
}

bool file_has(const raft::wire::LogHead& head, raft::Index index, raft::Term term) {
  if (index <= head.snapshot().index()) return true;
  const auto place = static_cast<int>(index - head.snapshot().index() - 1);
  return place < head.update().entries_size() && head.update().entries(place).term() == term;
}

}  // namespace

void RaftInvariants::check(const std::vector<const RaftProcess*>& replicas) {
  bool changed = false;
  for (const RaftProcess* replica : replicas) {
    if (ignores_others_ && replica->storage()->cluster() != cluster_) continue;
    const raft::Node& node = *replica->node();
    const raft::Log& log = replica->storage()->log();
    latest_term_ = std::max(latest_term_, node.term());
    const Seen now{node.commit(), log.last(), log.last_term(), node.leading()};
    const Seen before = std::exchange(seen_[replica], now);
    if (now == before) continue;
    changed = true;
    if (now.leading) check_leader(*replica);
    check_commits(*replica, before.commit);
    if (now.leading && now.commit / disk_check_interval != before.commit / disk_check_interval) {
      check_durable(*replica);
    }
  }
  if (changed && !ignores_others_) check_electable(replicas);
}

void RaftInvariants::check_leader(const RaftProcess& leader) {
  const raft::Storage& storage = *leader.storage();
  const raft::Term term = leader.node()->term();
  if (cluster_ == 0) cluster_ = storage.cluster();
  if (storage.cluster() != cluster_) accuse(leader, "leads a second cluster");
  const auto [entry, first] = leaders_.try_emplace(term, storage.id());
  if (entry->second != storage.id())
    accuse(leader, fmt::format("is a second leader in term {}", term));
  if (!first) return;
  for (const auto& [index, committed] : committed_) {
    if (committed.known_in >= term || has(storage.log(), index)) continue;
    accuse(leader, fmt::format("leads without the committed entry {}", index));
  }
  const Logs logs = read_disks();
  const auto voted = [&](raft::LogId voter) {
    if (!logs.contains(voter)) return is_lost(voter);
    const raft::wire::VoterState& state = logs.at(voter).update().state();
    return state.term() > term || (state.term() == term && state.vote() == storage.id());
  };
  if (raft::is_majority(storage.log().voters(), voted)) return;
  // A lone voter may have changed the list between two checks.
  if (leader.node()->is_current()) return;
  accuse(leader, fmt::format("leads in term {} without a majority of durable votes", term));
}

void RaftInvariants::check_commits(const RaftProcess& replica, raft::Index checked) {
  const raft::Log& log = replica.storage()->log();
  const raft::Index commit = replica.node()->commit();
  if (commit < checked || commit > log.last()) accuse(replica, "has lost committed entries");
  for (raft::Index index = std::max(checked, log.base()) + 1; index <= commit; ++index) {
    const Committed own{log.at(index)->term(), stable_hash(log.at(index)->SerializeAsString()),
                        replica.node()->term()};
    if (committed_.try_emplace(index, own).first->second.digest != own.digest) {
      accuse(replica, fmt::format("has committed another entry {} than the others", index));
    }
    last_committed_ = std::max(last_committed_, index);
  }
}

void RaftInvariants::check_durable(const RaftProcess& leader) {
  const raft::Log& log = leader.storage()->log();
  const raft::Index commit = leader.node()->commit();
  if (!leader.node()->is_current()) return;
  const Logs logs = read_disks();
  const auto stored = [&](raft::LogId voter) {
    return logs.contains(voter) ? file_has(logs.at(voter), commit, *log.term_at(commit))
                                : is_lost(voter);
  };
  if (raft::is_majority(log.voters(), stored) || raft::is_majority(log.voters_at(commit), stored))
    return;
  accuse(leader, fmt::format("has committed entry {}, which no majority has synced", commit));
}

/// An election is unsafe long before it happens: as soon as the logs would allow it.
void RaftInvariants::check_electable(const std::vector<const RaftProcess*>& replicas) const {
  const auto end_of = [](const RaftProcess* replica) {
    return std::pair(replica->storage()->log().last_term(), replica->storage()->log().last());
  };
  for (const RaftProcess* candidate : replicas) {
    const raft::Log& log = candidate->storage()->log();
    if (last_committed_ == 0 || has(log, last_committed_)) continue;
    const auto would_vote = [&](raft::LogId voter) {
      return std::ranges::any_of(replicas, [&](const RaftProcess* replica) {
        return replica->storage()->id() == voter && end_of(replica) <= end_of(candidate);
      });
    };
    if (!raft::is_majority(log.voters(), would_vote)) continue;
    accuse(*candidate,
           fmt::format("could be elected without the committed entry {}", last_committed_));
  }
}

bool RaftInvariants::has(const raft::Log& log, raft::Index index) const {
  return index < log.base() || log.term_at(index) == committed_.at(index).term;
}

RaftInvariants::Logs RaftInvariants::read_disks() {
  Logs logs;
  for (SimulatedDisk& disk : synced_disks_()) {
    try {
      auto contents = raft::LogFile(std::make_shared<SimulatedDisk>(std::move(disk))).load();
      if (contents) logs[contents->head.update().state().log()] = contents->head;
    } catch (const Error& error) {
      throw Failure(fmt::format("a loss of power would leave this: {}", error.what()));
    }
  }
  std::erase_if(logs, [&](const auto& entry) { return is_lost(entry.first); });
  for (const auto& [log, head] : logs) {
    const raft::wire::VoterState& state = head.update().state();
    raft::LogId& vote = votes_[{log, state.term()}];
    if (vote != 0 && vote != state.vote()) throw Failure(head.name() + " has changed its vote");
    vote = state.vote();
  }
  return logs;
}

}  // namespace covey::sim
