#include <fmt/core.h>

#include "consensus/node.h"
#include "consensus/voters.h"

namespace covey::raft {
namespace {

/// Each failed election doubles the wait this often, so that slow disks still elect a leader.
constexpr int most_doublings = 5;

}  // namespace

/// A voter whose removal is not yet committed may be the only one with the log that can win.
bool Node::may_stand() const {
  if (storage_.state().went_back()) return false;
  return votes(log_.voters(), storage_.id()) || votes(log_.voters_at(commit_), storage_.id());
}

void Node::await_leader() {
  const Settings& settings = context_.settings;
  const Duration spread(context_.environment.random() %
                        (settings.election_max - settings.election_min).count());
  election_timer_.start((settings.election_min + spread) *
                        (1 << std::min(failed_elections_, most_doublings)));
}

void Node::check_leader() {
  if (role_ != Role::follower) return;
  if (leader_ != 0 && context_.peers.find_log(leader_) != nullptr) return;
  if (leader_ != 0) loyal_until_ = {};
  follow(0);
  if (context_.now() < loyal_until_) return;
  // The voters take turns, so that they do not split the votes.
  int turn = 0;
  for (const wire::Voter& voter : log_.voters().list()) {
    if (voter.log() == storage_.id()) break;
    if (context_.peers.find_log(voter.log()) != nullptr) ++turn;
  }
  election_timer_.start_within(turn * context_.settings.heartbeat / 2);
}

/// The term rises only once a majority would vote, so a voter that is cut off disturbs nobody.
void Node::stand_on_trial() {
  if (role_ == Role::candidate) ++failed_elections_;
  follow(0);
  await_leader();
  if (!may_stand()) return;
  role_ = Role::trial_candidate;
  votes_.clear();
  ask_for_votes();
  count_vote(storage_.id(), true);
}

void Node::stand() {
  enter_term(term() + 1);
  storage_.change_state().set_vote(storage_.id());
  role_ = Role::candidate;
  votes_.clear();
  election_timer_.stop();
  ++context_.environment.counter("elections");
  storage_.after_sync([this, standing_in = term()] {
    if (role_ != Role::candidate || term() != standing_in) return;
    await_leader();
    count_vote(storage_.id(), false);
    if (role_ == Role::candidate) ask_for_votes();
  });
}

void Node::ask_for_votes() {
  // A candidate that forgot its term in a crash could stand in it again, and be sent old votes.
  if (role_ == Role::candidate && !votes_.contains(storage_.id())) return;
  wire::Message request = context_.message();
  request.mutable_vote()->set_trial(role_ == Role::trial_candidate);
  request.mutable_vote()->set_last_index(log_.last());
  request.mutable_vote()->set_last_term(log_.last_term());
  for (const wire::Voter& voter : log_.voters().list()) {
    const Replica* replica = context_.peers.find_log(voter.log());
    if (replica == nullptr || voter.log() == storage_.id() || votes_.contains(voter.log()))
      continue;
    context_.peers.send_once(replica->member, request);
  }
}

void Node::answer_vote(const Replica& from, const wire::Vote& vote) {
  const auto order =
      std::pair(vote.last_term(), vote.last_index()) <=> std::pair(log_.last_term(), log_.last());
  if (std::is_lt(order)) return;
  wire::Message answer = context_.message();
  answer.mutable_vote_answer()->set_trial(vote.trial());
  answer.mutable_vote_answer()->set_granted(true);
  if (vote.trial()) {
    if (grants_trial_vote(from, std::is_gt(order))) context_.peers.send_once(from.member, answer);
    return;
  }
  if (storage_.state().vote() == 0) {
    storage_.change_state().set_vote(from.log);
    loyal_until_ = context_.now() + context_.settings.election_min;
    follow(leader_);
    await_leader();
  }
  if (storage_.state().vote() != from.log) return;
  storage_.after_sync([this, to = from.member, answer] { context_.peers.send_once(to, answer); });
}

bool Node::grants_trial_vote(const Replica& from, bool longer_log) {
  if (role_ == Role::leader || role_ == Role::candidate) return false;
  if (context_.now() < loyal_until_) return false;
  // Of two that stand at once, one gives way.
  if (role_ == Role::trial_candidate && (longer_log || from.log < storage_.id())) follow(0);
  return true;
}

void Node::count_vote(LogId from, bool trial) {
  if (role_ != (trial ? Role::trial_candidate : Role::candidate)) return;
  votes_.insert(from);
  if (!is_majority(log_.voters(), [this](LogId log) { return votes_.contains(log); })) return;
  trial ? stand() : lead();
}

void Node::lead() {
  role_ = Role::leader;
  leader_ = storage_.id();
  failed_elections_ = 0;
  election_timer_.stop();
  context_.environment.log(LogLevel::info, fmt::format("this member leads in term {}", term()));
  replicator_.emplace(context_, commit_);
  context_.changed();
}

}  // namespace covey::raft
