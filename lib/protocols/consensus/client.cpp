#include "consensus/client.h"

#include <algorithm>

#include "consensus/operations.h"

namespace covey::raft {
namespace {

constexpr Duration client_tick = std::chrono::milliseconds(25);
constexpr Duration usual_answer_time = std::chrono::milliseconds(100);
constexpr Duration first_resend = std::chrono::milliseconds(500);
constexpr int most_resend_doublings = 3;
constexpr Duration longest_inquiry_gap = std::chrono::milliseconds(250);
constexpr Duration noteworthy_trouble = std::chrono::seconds(3);
constexpr std::size_t requests_bytes = std::size_t{128} << 10;

}  // namespace

std::uint64_t Client::submit(wire::Operation operation, TimePoint deadline, Done done) {
  Pending& pending = pending_[++last_id_];
  pending.request.set_id(last_id_);
  *pending.request.mutable_operation() = std::move(operation);
  pending.deadline = deadline;
  pending.done = std::move(done);
  flush_timer_.start_within({});
  tick_timer_.start_within(client_tick);
  return last_id_;
}

void Client::flush() {
  if (!knows_leader()) return inquire();
  const TimePoint now = environment_.now();
  const std::uint64_t floor = session_floor();
  wire::Message message;
  std::size_t bytes = 0;
  const auto send = [&] {
    message.set_cluster(cluster_);
    peers_.send(leader_, std::exchange(message, {}));
    bytes = 0;
  };
  for (auto& [id, pending] : pending_) {
    if (pending.resend_at > now) continue;
    prepare(pending);
    if (pending.request.session() == session_) pending.request.set_floor(floor);
    *message.mutable_requests()->add_list() = pending.request;
    bytes += pending.request.ByteSizeLong();
    if (bytes >= requests_bytes) send();
  }
  if (bytes > 0) send();
}

/// A request gets its sequence when it is first sent, so one that never is leaves no gap.
void Client::prepare(Pending& pending) {
  wire::Request& request = pending.request;
  if (request.session() == 0 && needs_session(request.operation())) {
    request.set_session(session_);
    request.set_since(since_);
    request.set_sequence(++last_sequence_);
  }
  const bool watches = request.operation().kind() == wire::Operation::CHANGES;
  const TimePoint due = environment_.now() + (watches ? longest_watch_wait : Duration{});
  pending.late_at = due + usual_answer_time * (watches ? 2 : 1);
  pending.resend_at = due + first_resend * (1 << std::min(pending.sends++, most_resend_doublings));
}

std::uint64_t Client::session_floor() const {
  std::uint64_t floor = last_sequence_ + 1;
  for (const auto& [id, pending] : pending_) {
    if (pending.request.session() == session_) floor = std::min(floor, pending.request.sequence());
  }
  return floor;
}

void Client::resend_all() {
  for (auto& [id, pending] : pending_) pending.resend_at = {};
  if (!pending_.empty()) flush_timer_.start_within({});
}

void Client::tick() {
  const TimePoint now = environment_.now();
  std::vector<Pending> overdue;
  bool late = false;
  for (auto entry = pending_.begin(); entry != pending_.end();) {
    const auto current = entry++;
    late |= now >= current->second.late_at;
    if (now >= current->second.deadline)
      overdue.push_back(std::move(pending_.extract(current).mapped()));
  }
  for (Pending& pending : overdue) give_up(std::move(pending), trouble());
  if (pending_.empty()) return troubled_since_.reset();
  tick_timer_.start(client_tick);
  flush();
  if (late) inquire();
}

/// The longer there has been no answer, the less often it asks.
void Client::inquire() {
  const TimePoint now = environment_.now();
  if (now < next_inquiry_) return;
  if (!troubled_since_) troubled_since_ = now;
  const Duration troubled = now - *troubled_since_;
  next_inquiry_ = now + std::clamp(troubled / 16, client_tick / 2, longest_inquiry_gap);
  wire::Message inquiry;
  inquiry.mutable_inquiry();
  for (const Replica& replica : peers_.replicas()) peers_.send_once(replica.member, inquiry);
  if (troubled >= noteworthy_trouble && trouble_warning_.allow(now)) {
    environment_.log(LogLevel::warning, "requests are waiting: " + trouble());
  }
}

std::string Client::trouble() const {
  if (peers_.replicas().empty()) return "no voter is in this member's view";
  if (!reason_.empty()) return reason_;
  return knows_leader() ? "the leader has not answered" : "no voter has answered";
}

void Client::give_up(Pending&& pending, const std::string& reason) {
  const wire::Operation& operation = pending.request.operation();
  const bool uncertain =
      pending.sends > 0 && (goes_through_log(operation) || changes_voters(operation));
  pending.done(
      make_failure(uncertain ? wire::Outcome::UNCERTAIN : wire::Outcome::UNAVAILABLE, reason));
}

void Client::view_changed() {
  if (knows_leader() && !peers_.contains(leader_)) leader_ = {};
  std::erase_if(cluster_members_, [this](MemberId member) { return !peers_.contains(member); });
  next_inquiry_ = {};
  if (!pending_.empty()) flush_timer_.start_within({});
}

void Client::receive(MemberId from, wire::Message& message) {
  if (message.has_standing()) return hear_standing(from, message);
  if (message.cluster() != cluster_) return;
  troubled_since_.reset();
  reason_.clear();
  for (wire::Outcome& outcome : *message.mutable_answers()->mutable_list()) take_outcome(outcome);
  for (const wire::Claim& claim : message.answers().granted()) listener_.granted(claim);
}

void Client::hear_standing(MemberId from, const wire::Message& message) {
  const wire::Standing& standing = message.standing();
  if (cluster_ != 0 && message.cluster() == cluster_) cluster_members_.insert(from);
  if (!standing.leading() || !standing.reason().empty()) {
    if (from == leader_ && message.term() >= term_) leader_ = {};
    if (!knows_leader()) reason_ = standing.reason();
    return;
  }
  if (message.cluster() != cluster_) {
    // A client changes to another history only when the one that it knows has gone.
    if (!cluster_members_.empty()) return;
    cluster_members_ = {from};
    change_cluster(message.cluster());
    begin_session(standing.commit());
  }
  if (message.term() < term_ || (message.term() == term_ && knows_leader())) return;
  term_ = message.term();
  leader_ = from;
  reason_.clear();
  resend_all();
  listener_.leader_changed();
}

/// The new voters know nothing of what the old ones applied, so nothing may be repeated to them.
void Client::change_cluster(ClusterId cluster) {
  term_ = 0;
  leader_ = {};
  if (std::exchange(cluster_, cluster) == 0) return;
  const std::string reason = "the voters have been replaced by ones with another history";
  environment_.log(LogLevel::error, reason);
  for (auto& [id, pending] : std::exchange(pending_, {})) give_up(std::move(pending), reason);
}

void Client::begin_session(Index since) {
  session_ = environment_.random() | 1;
  since_ = since;
  last_sequence_ = 0;
}

void Client::take_outcome(wire::Outcome& outcome) {
  const auto entry = pending_.find(outcome.id());
  if (entry == pending_.end() || entry->second.sends == 0) return;
  Pending& pending = entry->second;
  if (outcome.failure() == wire::Outcome::AGAIN) {
    reason_ = outcome.reason();
    pending.resend_at = environment_.now() +
                        client_tick * (1 << std::min(pending.sends - 1, most_resend_doublings));
    return;
  }
  // An earlier copy may have been applied, and its answer lost.
  const bool repeated = pending.sends > 1 && goes_through_log(pending.request.operation());
  if (outcome.failure() == wire::Outcome::SESSION_EXPIRED) {
    if (pending.request.session() == session_) begin_session(outcome.revision());
    if (repeated) {
      return give_up(std::move(pending_.extract(entry).mapped()),
                     "the voters have forgotten this client");
    }
    pending.request.clear_session();
    pending.resend_at = {};
    pending.sends = 0;
    return flush_timer_.start_within({});
  }
  if (outcome.failure() == wire::Outcome::REFUSED && repeated &&
      uses_machine(pending.request.operation())) {
    outcome.set_failure(wire::Outcome::UNCERTAIN);
  }
  outcome.set_cluster(cluster_);
  pending_.extract(entry).mapped().done(std::move(outcome));
}

}  // namespace covey::raft
