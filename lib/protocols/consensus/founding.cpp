#include "consensus/founding.h"

#include <fmt/core.h>

#include "base/hash.h"
#include "config/text.h"
#include "consensus/voters.h"

namespace covey::raft {
namespace {

/// Each founder arrives at the same id and the same first snapshot, so they need no leader.
ClusterId cluster_of(const wire::Voters& voters) {
  std::string text;
  for (const wire::Voter& voter : voters.list())
    text += fmt::format("{}/{}/", voter.name(), voter.log());
  return stable_hash(text) | 1;
}

}  // namespace

wire::Voters Founding::proposal() const {
  wire::Voters voters;
  for (const std::string& name : context_.settings.members) {
    std::set<LogId> logs;
    for (const Replica& replica : context_.peers.replicas()) {
      if (replica.name == name) logs.insert(replica.log);
    }
    wire::Voter& voter = *voters.add_list();
    voter.set_name(name);
    if (logs.size() == 1) voter.set_log(*logs.begin());
  }
  return voters;
}

void Founding::proceed() {
  std::erase_if(answers_, [&](const auto& entry) { return !context_.peers.contains(entry.first); });
  wire::Message inquiry;
  inquiry.mutable_inquiry()->set_founding(cluster_of(proposal()));
  for (const Replica& replica : context_.peers.replicas()) {
    if (replica.log != context_.storage.id()) context_.peers.send_once(replica.member, inquiry);
  }
  found_if_agreed();
}

void Founding::hear(MemberId from, const wire::Message& message) {
  const wire::Standing& standing = message.standing();
  if (votes(standing.voters(), context_.storage.id())) {
    context_.storage.change_state().set_cluster(message.cluster());
    return;
  }
  // A late answer from before its first start must not hide a replica's history.
  if (answers_[from].cluster == 0)
    answers_[from] = {message.cluster(), standing.founding(), standing.members()};
  found_if_agreed();
}

std::string Founding::obstacle() const {
  const wire::Voters voters = proposal();
  std::string first;
  for (const Replica& replica : context_.peers.replicas()) {
    const auto answer = answers_.find(replica.member);
    if (answer != answers_.end() && answer->second.cluster != 0) {
      return fmt::format(
          "{} has an empty log, and waits for a leader to give it the one that {} has",
          context_.settings.name, replica.name);
    }
    if (first.empty()) first = obstacle_from(replica, cluster_of(voters));
  }
  std::vector<std::string> missing;
  for (const wire::Voter& voter : voters.list()) {
    if (voter.log() == 0) missing.push_back(voter.name());
  }
  if (missing.empty()) return first;
  return fmt::format(
      "the first start needs all the voters, and one member for each; it waits for {}",
      config::join(missing));
}

/// An answer counts only if it was given to this very proposal, and so after all of its logs were
/// made. At that moment they were all empty.
std::string Founding::obstacle_from(const Replica& replica, ClusterId proposed) const {
  if (replica.log == context_.storage.id()) return {};
  if (context_.peers.find_log(replica.log) != &replica) return {};
  const auto answer = answers_.find(replica.member);
  if (answer == answers_.end() || answer->second.founding != proposed) {
    return fmt::format("the first start waits for an answer from {}", replica.name);
  }
  const std::string own = config::join(context_.settings.members, ",");
  if (answer->second.members == own) return {};
  return fmt::format(
      "the first start needs the same members everywhere, but {} has {} and {} has {}",
      context_.settings.name, own, replica.name, answer->second.members);
}

void Founding::found_if_agreed() {
  if (!obstacle().empty()) return;
  Snapshot first;
  first.info.set_index(1);
  first.info.set_term(1);
  *first.info.mutable_voters() = proposal();
  wire::VoterState& state = context_.storage.change_state();
  state.set_cluster(cluster_of(first.info.voters()));
  state.set_term(1);
  context_.storage.set_snapshot(std::make_shared<const Snapshot>(std::move(first)));
  // Those who hear of the cluster wait for its snapshot, which a crash must therefore not take
  // away.
  context_.peers.set_muted(true);
  context_.storage.after_sync([&peers = context_.peers] { peers.set_muted(false); });
  context_.environment.log(LogLevel::warning,
                           fmt::format("every voter's log is empty, so this is the first start. If "
                                       "it is not, the log is somewhere other than in {}",
                                       context_.storage.location()));
}

}  // namespace covey::raft
