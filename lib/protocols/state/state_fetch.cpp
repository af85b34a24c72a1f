#include <algorithm>

#include "protocols/state/state_protocol.h"
#include "stack/signals.h"

namespace covey {
namespace {

constexpr Duration fetch_retry_pause = std::chrono::milliseconds(50);
constexpr Duration slow_retry_pause = std::chrono::milliseconds(250);
constexpr int tries_to_take_state = 3;
/// How long a member waits for someone who has the state to come back.
constexpr Duration longest_wait_for_source = std::chrono::seconds(30);

}  // namespace

void StateTransfer::probe() {
  retry_timer_.stop();
  // The group that this member has joined has a state, even if no answer ever says so.
  if (attempts_ == 0) {
    // With FLUSH, a joiner may have become the oldest member before it gets its first view.
    const bool promoted = connect_.join_only && view_->coordinator().id == self_id();
    for (const Member& member : view_->members) {
      if (member.id == self_id() && !promoted) break;
      if (member.id != self_id() && member.advertised.contains(yields_state_key))
        note_source(member.id);
    }
  }
  attempt_ = Attempt{++attempts_};
  Header header = header_of(Header::PROBE, attempt_->number);
  header.set_view(view_->id.number);
  for (const Member& member : view_->members) send(member.id, header);
}

void StateTransfer::note_source(MemberId member) {
  if (!known_sources_) known_sources_.emplace();
  known_sources_->insert(member);
}

void StateTransfer::retry_in(Duration pause) {
  attempt_.reset();
  retry_timer_.start(pause);
}

void StateTransfer::take_answer(MemberId from, const Header& answer) {
  if (!view_->contains(from) || !attempt_->answers.emplace(from, answer).second) return;
  attempt_->floor.advance(from, answer.sequence());
  if (answer.holding() == Header::CURRENT) note_source(from);
  if (attempt_->answers.size() == view_->members.size() && !attempt_->covered) choose_provider();
}

void StateTransfer::choose_provider() {
  const auto merit = [&](const Member& member) {
    const Header& answer = attempt_->answers[member.id];
    return std::tuple(answer.holding(), answer.awaits_holder(), !member.observer());
  };
  const Member& best = *std::ranges::max_element(view_->members, {}, merit);
  const Header::Holding holding = std::get<0>(merit(best));
  if (holding == Header::CURRENT) {
    sourceless_since_.reset();
    attempt_->provider = best.id;
    Header header = header_of(Header::FETCH, attempt_->number);
    header.set_provider(on_wire(best.id));
    return send(everyone, header, write_digest(attempt_->floor));
  }
  if (received_) return retry_in(fetch_retry_pause);
  if (holding == Header::INITIAL && known_sources_) return await_source();
  if (best.id != self_id()) return retry_in(fetch_retry_pause);
  // Nobody has the group's state, so this member's becomes it.
  if (holding_ == Header::INITIAL) {
    lineage_ = {self_id(), env().now()};
    if (view_->coordinator().id != self_id()) {
      env().log(LogLevel::warning, "no other member has a state, so this member's is the group's");
    }
  }
  lineage_.chosen_view = view_->id.number;
  become_current();
}

/// The group had a state, but no member of the view has it. Going on with an empty state would hide
/// the loss.
void StateTransfer::await_source() {
  if (!sourceless_since_) {
    sourceless_since_ = env().now();
    env().log(LogLevel::warning, "no member that has the group's state is left in the view");
  }
  if (!known_sources_->empty() && env().now() - *sourceless_since_ < longest_wait_for_source) {
    return retry_in(slow_retry_pause);
  }
  attempt_.reset();
  env().pass_up(
      builtin_signal(Fatal{"every member that had the group's state went before handing it over",
                           Fatal::Kind::state_lost}));
}

void StateTransfer::take_begin(const Header& header, const Batch& batch) {
  attempt_->covered = read_digest(batch.body);
  attempt_->lineage = decode(header.lineage(), env().now());
  if (!header.has_lineage()) attempt_->lineage.history = attempt_->covered->total();
  attempt_->mark_due = header.marked();
}

void StateTransfer::take_mark(MemberId from, const Header& header) {
  if (!attempt_ || from != attempt_->provider || header.attempt() != attempt_->number ||
      header.provider() != on_wire(self_id())) {
    return;
  }
  attempt_->mark_seen = true;
  finish_fetch();
}

void StateTransfer::take_part(Bytes part, bool last) {
  // The application now discards its old state, and has no usable state until the last part
  // arrives.
  holding_ = Header::INITIAL;
  note_source(attempt_->provider);
  bytes_received_ += part.size();
  attempt_->whole = last;
  received_.reset();
  if (last) received_ = {attempt_->number, *attempt_->covered, attempt_->lineage};
  const bool first = std::exchange(attempt_->first_part, false);
  env().pass_up(builtin_signal(StateReceived{attempt_->number, std::move(part), first, last}));
}

void StateTransfer::on_taken(const StateTaken& taken) {
  const bool present = attempt_ && taken.transfer == attempt_->number;
  if (taken.failed) {
    if (received_ && received_->transfer == taken.transfer) received_.reset();
    if (!present) return;
    if (++failures_to_take_ < tries_to_take_state) return retry_in(slow_retry_pause);
    attempt_.reset();
    return env().pass_up(
        builtin_signal(Fatal{"on_state threw in three transfers of the state in a row"}));
  }
  if (!received_ || taken.transfer != received_->transfer) return;
  // The state is complete, so it can serve as the group's if the rest of this attempt fails.
  holding_ = Header::OUTDATED;
  delivered_ = std::move(received_->covered);
  lineage_ = received_->lineage;
  claim_.set_subgroup(std::to_string(on_wire(self_id())));
  received_.reset();
  if (!present) return;
  attempt_->taken = true;
  finish_fetch();
}

void StateTransfer::finish_fetch() {
  if (!attempt_->taken || (attempt_->mark_due && !attempt_->mark_seen)) return;
  totally_ordered() ? drop_before_fetch() : drop_after_gaps();
  become_current();
}

/// The provider handled the request at its place in the total order, so the state contains every
/// earlier multicast that the provider will ever deliver. Any other earlier multicast comes from
/// this member's side of a partition.
void StateTransfer::drop_before_fetch() {
  const auto fetch = std::ranges::find_if(backlog_, [&](const auto& kept) {
    return kept.first.kind() == Header::FETCH && kept.second.origin == self_id() &&
           kept.first.attempt() == attempt_->number;
  });
  for (auto& [header, batch] : std::ranges::subrange(backlog_.begin(), fetch)) {
    header.set_sequence(0);  // As if the state covered it.
    header.clear_led_view();
  }
}

/// The provider may have missed the last multicasts of a sender that died, and this member may have
/// missed the first of those. The ones that it did receive then do not continue from the state.
void StateTransfer::drop_after_gaps() {
  DeliveredSequences reached = delivered_;
  std::erase_if(backlog_, [&](const auto& kept) {
    const auto& [header, batch] = kept;
    if (header.kind() == Header::FETCH || view_->contains(batch.origin)) return false;
    const bool gap = header.sequence() > reached.of(batch.origin) + 1;
    gap ? void(backlog_bytes_ -= batch_cost + batch.body.size())
        : void(reached.advance(batch.origin, header.sequence()));
    return gap;
  });
}

void StateTransfer::become_current() {
  holding_ = Header::CURRENT;
  attempt_.reset();
  failures_to_take_ = 0;
  known_sources_.reset();
  sourceless_since_.reset();
  note_leader();
  report_current(true);
}

}  // namespace covey
