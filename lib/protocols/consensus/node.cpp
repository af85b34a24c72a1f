#include "consensus/node.h"

#include <fmt/core.h>

#include "consensus/voters.h"

namespace covey::raft {

Node::Node(const Context& context) : context_(context) {}

void Node::receive(const Replica& from, wire::Message& message) {
  if (storage_.state().went_back()) return;
  const bool from_leader = message.has_heartbeat() || message.has_append() || message.has_part();
  if (message.term() > term()) enter_term(message.term());
  if (message.term() < term()) {
    // Any answer tells the sender of the later term.
    if (!from_leader && !message.has_vote()) return;
    wire::Message answer = context_.message();
    answer.mutable_vote_answer();
    return context_.peers.send_once(from.member, std::move(answer));
  }
  if (from_leader) return hear_leader(from, message);
  if (message.has_vote()) return answer_vote(from, message.vote());
  if (message.vote_answer().granted()) return count_vote(from.log, message.vote_answer().trial());
  if (replicator_) replicator_->receive(from.log, message);
}

void Node::tick() {
  if (role_ == Role::trial_candidate || role_ == Role::candidate) ask_for_votes();
  if (!replicator_) return;
  const bool removed = !votes(log_.voters(), storage_.id()) && commit_ >= log_.voters_index();
  if (!removed && replicator_->hears_majority()) return replicator_->tick();
  context_.environment.log(removed ? LogLevel::info : LogLevel::warning,
                           removed ? "this member is no longer a voter, and stops leading"
                                   : "this member hears too few voters, and stops leading");
  follow(0);
}

void Node::enter_term(Term term) {
  wire::VoterState& state = storage_.change_state();
  state.set_term(term);
  state.clear_vote();
  arriving_ = std::string();
  loyal_until_ = {};
  follow(0);
}

void Node::follow(LogId leader) {
  if (leader != leader_) context_.changed();
  // A follower's wait goes on, or candidates that cannot win could put its election off for ever.
  const bool waiting = role_ == Role::follower && election_timer_.running();
  role_ = Role::follower;
  leader_ = leader;
  replicator_.reset();
  if (leader != 0 || !waiting) await_leader();
}

void Node::hear_leader(const Replica& from, wire::Message& message) {
  if (replicator_) {
    return context_.fail(
        fmt::format("{} leads in the same term as this member, so a voter has "
                    "voted twice; has a log been copied?",
                    from.name));
  }
  failed_elections_ = 0;
  loyal_until_ = context_.now() + context_.settings.election_min;
  follow(from.log);
  if (message.has_heartbeat()) take_heartbeat(from.member, message.heartbeat());
  if (message.has_append()) take_entries(from.member, *message.mutable_append());
  if (message.has_part()) take_part(from.member, *message.mutable_part());
}

void Node::take_heartbeat(MemberId from, const wire::Heartbeat& heartbeat) {
  if (log_.last() < heartbeat.matched()) {
    storage_.change_state().set_went_back(true);
    return storage_.after_sync([this] {
      context_.fail(
          fmt::format("the log in {} lacks entries that it once had. Move that folder away "
                      "and start the member again: the other voters will give it a new log",
                      storage_.location()));
    });
  }
  commit_to(std::min(heartbeat.commit(), heartbeat.matched()));
  wire::Message answer = context_.message();
  answer.mutable_heartbeat_answer()->set_round(heartbeat.round());
  context_.peers.send_once(from, std::move(answer));
}

void Node::take_entries(MemberId from, wire::Append& append) {
  Index index = append.previous_index();
  // Every leader has what is committed, so only later entries need comparing.
  if (index > commit_ && log_.term_at(index) != append.previous_term()) {
    wire::Message answer = context_.message();
    answer.mutable_progress()->set_attempt(append.attempt());
    answer.mutable_progress()->set_wanted_index(first_doubtful(index));
    return context_.peers.send(from, std::move(answer));
  }
  for (wire::Entry& entry : *append.mutable_entries()) {
    ++index;
    if (index < log_.base() || log_.term_at(index) == entry.term()) continue;
    if (index <= commit_) {
      return context_.fail("the leader lacks a committed entry; have voters' logs been restored?");
    }
    storage_.put(index, std::move(entry));
  }
  commit_to(std::min(append.commit(), index));
  confirm(from, index);
}

/// Skips all entries of the term that conflicts, so that the leader needs few tries.
Index Node::first_doubtful(Index conflict) const {
  if (conflict > log_.last()) return log_.last() + 1;
  Index first = conflict;
  while (first > commit_ + 1 && log_.term_at(first - 1) == log_.term_at(conflict)) --first;
  return first;
}

void Node::take_part(MemberId from, wire::SnapshotPart& part) {
  const Index index = part.info().index();
  if (index <= commit_) return confirm(from, index);
  if (std::exchange(arriving_index_, index) != index) arriving_.clear();
  if (part.offset() == arriving_.size()) arriving_ += part.data();
  if (arriving_.size() < part.total()) {
    wire::Message answer = context_.message();
    answer.mutable_progress()->set_attempt(part.attempt());
    answer.mutable_progress()->set_wanted_offset(arriving_.size());
    return context_.peers.send(from, std::move(answer));
  }
  storage_.set_snapshot(
      std::make_shared<const Snapshot>(Snapshot{part.info(), Bytes(std::exchange(arriving_, {}))}));
  ++context_.environment.counter("snapshots_received");
  commit_to(index);
  confirm(from, index);
}

void Node::confirm(MemberId to, Index index) {
  wire::Message answer = context_.message();
  answer.mutable_progress()->set_matched(index);
  storage_.after_sync([this, to, answer = std::move(answer)]() mutable {
    if (answer.term() == term()) context_.peers.send(to, std::move(answer));
  });
}

void Node::commit_to(Index index) {
  if (index <= commit_) return;
  commit_ = index;
  context_.changed();
}

}  // namespace covey::raft
