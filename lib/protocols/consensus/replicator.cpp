#include "consensus/replicator.h"

#include "consensus/voters.h"

namespace covey::raft {
namespace {

constexpr std::size_t appends_per_window = 8;

}  // namespace

Replicator::Replicator(const Context& context, Index& commit) : context_(context), commit_(commit) {
  list_followers();
  propose(first_entry());
}

/// The first leader makes revisions begin at the time of day, in microseconds. So fencing tokens
/// rise even if all the logs are lost, and the voters start afresh.
wire::Entry Replicator::first_entry() const {
  wire::Entry entry;
  if (log_.voters().revision_offset() != 0) return entry;
  const auto time = StackEnvironment::of(context_.environment).host().time_of_day();
  *entry.mutable_voters() = log_.voters();
  entry.mutable_voters()->set_revision_offset(
      std::max<std::int64_t>(1, time.time_since_epoch() / std::chrono::microseconds(1)));
  return entry;
}

Index Replicator::propose(wire::Entry entry) {
  const bool changes_voters = entry.has_voters();
  entry.set_term(context_.storage.state().term());
  context_.storage.put(log_.last() + 1, std::move(entry));
  if (changes_voters) list_followers();
  flush_timer_.start_within({});
  return log_.last();
}

/// Without an entry of this term, a change by an earlier leader could still be committed beside it.
bool Replicator::may_change_voters() const {
  return has_committed() && commit_ >= log_.voters_index();
}

void Replicator::set_learners(std::set<LogId> learners) {
  if (std::exchange(learners_, std::move(learners)) != learners_) list_followers();
}

void Replicator::list_followers() {
  std::set<LogId> wanted = learners_;
  for (const wire::Voter& voter : log_.voters().list()) wanted.insert(voter.log());
  wanted.erase(0);
  wanted.erase(self_);
  std::erase_if(followers_, [&](const auto& entry) { return !wanted.contains(entry.first); });
  for (const LogId log : wanted) {
    followers_.try_emplace(
        log,
        Follower{.next = log_.last() + 1, .window_start = log_.last(), .heard = context_.now()});
  }
}

bool Replicator::is_in_step(LogId log) const {
  const auto follower = followers_.find(log);
  if (follower == followers_.end() || !hears(log)) return false;
  const Index matched = follower->second.matched;
  return matched >= log_.voters_index() && matched >= log_.base() &&
         log_.bytes_between(matched, log_.last()) <= window_bytes_;
}

bool Replicator::hears(LogId log) const {
  const auto follower = followers_.find(log);
  if (follower == followers_.end()) return log == self_;
  return context_.now() - follower->second.heard < 2 * context_.settings.election_max;
}

bool Replicator::hears_majority() const {
  return is_majority(log_.voters(), [this](LogId log) { return hears(log); });
}

std::uint64_t Replicator::confirm_lead() {
  round_wanted_ = true;
  flush_timer_.start_within({});
  return round_ + 1;
}

/// Until an entry of its own is committed, a leader does not know how far its log is committed.
std::uint64_t Replicator::confirmed_round() const {
  if (!has_committed()) return 0;
  return majority_value(log_.voters(), [this](LogId log) {
    return log == self_ ? round_ : followers_.at(log).round;
  });
}

void Replicator::flush() {
  if (std::exchange(round_wanted_, false)) {
    ++round_;
    send_heartbeats();
    context_.changed();
  }
  for (auto& [log, follower] : followers_) {
    if (const Replica* replica = context_.peers.find_log(log))
      send_entries(replica->member, follower);
  }
  if (std::exchange(flushed_, log_.last()) == log_.last()) return;
  context_.storage.after_sync([alive = std::weak_ptr(alive_), index = flushed_] {
    if (const auto self = alive.lock()) {
      (*self)->durable_ = index;
      (*self)->advance_commit();
    }
  });
}

void Replicator::tick() {
  send_heartbeats();
  flush_timer_.start_within({});
}

void Replicator::send_heartbeats() {
  for (const auto& [log, follower] : followers_) {
    const Replica* replica = context_.peers.find_log(log);
    if (replica == nullptr) continue;
    wire::Message message = context_.message();
    message.mutable_heartbeat()->set_matched(follower.matched);
    message.mutable_heartbeat()->set_commit(commit_);
    message.mutable_heartbeat()->set_round(round_);
    context_.peers.send_once(replica->member, std::move(message));
  }
}

void Replicator::send_entries(MemberId to, Follower& follower) {
  if (follower.snapshot) return;
  if (follower.next <= log_.base()) {
    follower.snapshot = log_.snapshot();
    follower.snapshot_sent = 0;
    ++follower.attempt;
    // The empty part finds out whether it is there, and what it has already.
    return send_part(to, follower, 0);
  }
  while (follower.next <= log_.last() &&
         log_.bytes_between(follower.window_start, follower.next - 1) < window_bytes_) {
    if (follower.window_start + 1 == follower.next) follower.moved = context_.now();
    const Index last =
        log_.end_of_run(follower.next - 1, log_.last(), window_bytes_ / appends_per_window);
    send_append(to, follower, last);
  }
}

void Replicator::send_append(MemberId to, Follower& follower, Index last) {
  wire::Message message = context_.message();
  wire::Append& append = *message.mutable_append();
  append.set_attempt(follower.attempt);
  append.set_previous_index(follower.next - 1);
  append.set_previous_term(*log_.term_at(follower.next - 1));
  append.set_commit(commit_);
  for (; follower.next <= last; ++follower.next) *append.add_entries() = *log_.at(follower.next);
  context_.peers.send(to, std::move(message));
}

void Replicator::send_part(MemberId to, Follower& follower, std::size_t length) {
  const Bytes& state = follower.snapshot->state;
  wire::Message message = context_.message();
  wire::SnapshotPart& part = *message.mutable_part();
  part.set_attempt(follower.attempt);
  *part.mutable_info() = follower.snapshot->info;
  part.set_total(state.size());
  part.set_offset(follower.snapshot_sent);
  part.set_data(std::string(state.view().substr(follower.snapshot_sent, length)));
  follower.snapshot_sent += part.data().size();
  follower.moved = context_.now();
  context_.peers.send(to, std::move(message));
}

/// A view change can lose messages. An empty one after them makes the follower say what it lacks.
void Replicator::probe(MemberId to, Follower& follower) {
  if (follower.matched == log_.last()) return;
  if (context_.now() - follower.moved < context_.settings.election_min) return;
  follower.moved = context_.now();
  if (follower.snapshot) return send_part(to, follower, 0);
  if (follower.next > log_.base()) send_append(to, follower, follower.next - 1);
}

void Replicator::receive(LogId from, const wire::Message& message) {
  const auto entry = followers_.find(from);
  if (entry == followers_.end()) return;
  const MemberId member = context_.peers.find_log(from)->member;
  Follower& follower = entry->second;
  if (message.has_progress()) take_progress(member, follower, message.progress());
  if (!message.has_heartbeat_answer()) return;
  follower.heard = context_.now();
  const std::uint64_t round = std::min(round_, message.heartbeat_answer().round());
  if (round > follower.round) context_.changed();
  follower.round = std::max(follower.round, round);
  probe(member, follower);
}

void Replicator::take_progress(MemberId from, Follower& follower, const wire::Progress& progress) {
  follower.heard = context_.now();
  if (progress.has_matched()) {
    if (progress.matched() <= follower.matched || progress.matched() > log_.last()) return;
    follower.matched = progress.matched();
    follower.next = std::max(follower.next, follower.matched + 1);
    follower.window_start = std::max(follower.window_start, follower.matched);
    if (follower.snapshot && follower.matched >= follower.snapshot->info.index()) {
      follower.snapshot = nullptr;
    }
    advance_commit();
  } else if (progress.attempt() != follower.attempt) {
    return;
  } else if (follower.snapshot) {
    ++follower.attempt;
    // One that has been away, and has none of the old snapshot, is better served by the latest.
    if (progress.wanted_offset() == 0) follower.snapshot = log_.snapshot();
    follower.snapshot_sent = std::min(progress.wanted_offset(), follower.snapshot->state.size());
    send_part(from, follower, window_bytes_);
  } else {
    ++follower.attempt;
    follower.next = std::clamp(progress.wanted_index(), follower.matched + 1, log_.last() + 1);
    follower.window_start = follower.next - 1;
  }
  follower.moved = context_.now();
  send_entries(from, follower);
}

/// An entry of an earlier term may be on a majority and still be replaced, so those are committed
/// only together with one of this term.
void Replicator::advance_commit() {
  const Index stored = majority_value(log_.voters(), [this](LogId log) {
    return log == self_ ? durable_ : followers_.at(log).matched;
  });
  if (stored <= commit_ || stored < first_) return;
  commit_ = stored;
  context_.changed();
}

}  // namespace covey::raft
