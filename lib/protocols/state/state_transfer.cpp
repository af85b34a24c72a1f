#include "protocols/state/state_transfer.h"

#include <algorithm>

#include "protocols/order/order_log.h"
#include "protocols/state/state_protocol.h"
#include "stack/registry.h"
#include "stack/signals.h"
#include "stack/wire_layers.h"

namespace covey {

StateTransfer::StateTransfer(Environment& environment, const Attributes& attributes)
    : ControlProtocol(environment),
      backlog_limit_(attributes.size("backlog_bytes")),
      after_merge_(attributes.boolean("after_merge")),
      flushed_(has_flush(stack().resolved())) {}

void StateTransfer::handle_down(Batch&& batch) {
  if (batch.destination != everyone || batch.unreliable) return env().pass_down(std::move(batch));
  multicast_numbered(Header::DATA, std::move(batch));
}

void StateTransfer::handle_up(Batch&& batch) {
  const auto bytes = pop_header(batch);
  if (!bytes) {
    const bool stale = batch.destination == everyone && batch.unreliable && keeping_back();
    if (!stale) env().pass_up(std::move(batch));
    return;
  }
  Header header;
  if (!parse(*bytes, header) || !view_) return;
  receive(std::move(header), std::move(batch));
  settle();
}

void StateTransfer::notify_up(Event&& event) {
  if (const auto* flow = std::get_if<Flow>(&event)) {
    flow->blocked ? void(full_.insert(flow->destination)) : void(full_.erase(flow->destination));
    if (flow->destination != everyone) env().pass_up(std::move(event));
    return settle();
  }
  if (const auto* change = std::get_if<ViewChange>(&event)) {
    if (flushed_) finish_view();
    env().pass_up(*change);
    install(*change);
    return settle();
  }
  if (const auto* diverged = builtin_if<OrderDiverged>(event)) {
    if (!yields()) return;
    dispute(view_->id, diverged->tip.epoch);
    return call_for_contest();
  }
  if (const auto* status = builtin_if<LeaderChange>(event)) {
    (view_ && status->view == view_->id ? leader_status_ : next_leader_status_) = *status;
    note_leader();
  }
  env().pass_up(std::move(event));
}

void StateTransfer::notify_down(Event&& event) {
  if (const auto* keep = builtin_if<KeepState>(event)) {
    holding_ = Header::INITIAL;
    if (after_merge_) stack().advertise(yields_state_key, keep->chooses ? chooses_state : "");
    return report_current(false);
  }
  if (const auto* given = builtin_if<StateGiven>(event)) {
    if (serving_ && given->transfer == transfers_) send_part(*given);
  } else if (const auto* taken = builtin_if<StateTaken>(event)) {
    on_taken(*taken);
  } else if (const auto* summary = builtin_if<StateSummary>(event)) {
    on_summary(*summary);
  } else if (const auto* choice = builtin_if<StateChosen>(event)) {
    chooser_.on_choice(*choice);
  } else if (!handle_relay_signal(event)) {
    if (const auto* request = std::get_if<Connect>(&event)) connect_ = *request;
    return env().pass_down(std::move(event));
  }
  settle();
}

/// With FLUSH, a provider owes its application the multicasts of a view before the next view. Its
/// state cannot stand still then, so the joiner has to ask again.
void StateTransfer::finish_view() {
  if (lacks_state()) return;
  const auto is_data = [](const auto& kept) { return kept.first.kind() == Header::DATA; };
  if (std::ranges::none_of(backlog_, is_data)) return;
  if (serving_) abort_serving();
  while (!backlog_.empty()) take_from_backlog();
}

void StateTransfer::install(const ViewChange& change) {
  const auto previous = std::exchange(view_, change.view);
  const auto gone = [&](MemberId member) { return member != everyone && !view_->contains(member); };
  std::erase_if(full_, gone);
  std::erase_if(holders_, gone);
  std::erase_if(held_, gone);
  // A probe for a later view is not sent again, though its sender may be missing from this view.
  std::erase_if(askers_, [&](const auto& entry) {
    const auto& [member, asker] = entry;
    return gone(member) && !(asker.probe && asker.probe->view() > view_->id.number);
  });
  delivered_.trim(*view_);
  if (!view_->joined.empty() || !view_->subgroups.empty()) heard_by_all_ = last_sent_ == 0;
  for (const auto& [member, reason] : view_->departed) {
    const bool ended = reason == LeaveReason::left || reason == LeaveReason::crashed;
    if (ended && known_sources_) known_sources_->erase(member.id);
  }

  // A view may also reunite members that had been separated, without naming any subgroups.
  const bool parted =
      change.merged || std::ranges::count(view_->joined, view_->coordinator().id) > 0;
  if (previous && parted && yields()) {
    const auto own = std::ranges::find_if(view_->subgroups, [&](const Subgroup& subgroup) {
      return std::ranges::count(subgroup.members, self_id()) > 0;
    });
    dispute(previous->id, own != view_->subgroups.end() ? own->id : ViewId{});
  }
  if (flushed_ && holding_ == Header::OUTDATED && previous) note_passage(previous->id);
  if (flushed_ && holding_ == Header::CURRENT) tell_elector(true);
  leader_status_ = next_leader_status_.view == view_->id ? next_leader_status_ : LeaderChange{};
  note_leader();

  if (serving_ && gone(serving_->joiner)) abort_serving();
  call_for_contest();
  const bool complete = attempt_ && attempt_->whole && (attempt_->mark_seen || !attempt_->mark_due);
  const bool arriving = complete || (attempt_ && attempt_->covered && !gone(attempt_->provider));
  if (lacks_state() && !disputed_ && (!arriving || parted)) probe();
  answer_probes();
}

void StateTransfer::receive(Header&& header, Batch&& batch) {
  const MemberId from = batch.origin;
  const bool for_attempt = attempt_ && header.attempt() == attempt_->number;
  const bool from_provider = for_attempt && from == attempt_->provider;
  switch (header.kind()) {
    case Header::MARK:
      take_mark(from, header);
      [[fallthrough]];
    case Header::DATA:
    case Header::FETCH:
      backlog_bytes_ += batch_cost + batch.body.size();
      backlog_.emplace_back(std::move(header), std::move(batch));
      break;
    case Header::PROBE:
      if (serving_ && serving_->joiner == from) abort_serving();
      answer_probe(from, askers_[from] = {header, header.attempt()});
      break;
    case Header::ANSWER:
      if (for_attempt) take_answer(from, header);
      if (wire::StateClaim claim;
          chooser_.asked(header.attempt()) && parse(batch.body.view(), claim)) {
        chooser_.on_answer(from, header, claim);
      }
      break;
    case Header::BEGIN:
      if (from_provider) take_begin(header, batch);
      break;
    case Header::ANNEX:
      if (from_provider) env().pass_up(Signal{StateAnnex{attempt_->number, batch.body}});
      break;
    case Header::PART:
      if (from_provider && attempt_->covered) take_part(std::move(batch.body), header.last());
      break;
    case Header::ABORT:
      if (!from_provider) break;
      aborted_("the member that was handing over the state gave up; it will be asked again");
      retry_in(std::chrono::seconds(1));
      break;
    case Header::HOLD:
      header.hold() ? void(holders_.insert(from)) : void(holders_.erase(from));
      break;
    case Header::DISPUTE:
      take_dispute(header.view());
      break;
    case Header::VERDICT:
      take_verdict(from, header);
      break;
    default:
      count_malformed();
  }
}

/// Does all that the last input has made possible.
void StateTransfer::settle() {
  serve_next();
  while (!keeping_back() && !backlog_.empty()) {
    take_from_backlog();
    serve_next();
  }
  if (serving_ && !serving_->part_wanted && !full_.contains(serving_->joiner)) {
    serving_->part_wanted = true;
    env().pass_up(builtin_signal(StateWanted{transfers_}));
  }
  bound_backlog();
  const bool blocked = full_.contains(everyone) || !holders_.empty();
  if (blocked != std::exchange(blocked_, blocked)) env().pass_up(Flow{everyone, blocked});
}

void StateTransfer::take_from_backlog() {
  auto [header, batch] = std::move(backlog_.front());
  backlog_.pop_front();
  backlog_bytes_ -= batch_cost + batch.body.size();
  header.kind() == Header::FETCH ? take_fetch(header, batch) : deliver(header, std::move(batch));
}

void StateTransfer::deliver(const Header& header, Batch&& batch) {
  const bool covered = !delivered_.advance(batch.origin, header.sequence());
  if (!covered && header.kind() == Header::DATA) ++lineage_.history;
  note_leader(header.led_view());
  const bool unwanted = header.no_loopback() && batch.origin == self_id();
  if (header.kind() != Header::DATA || unwanted) return;
  if (covered) return env().pass_up(builtin_signal(CoveredByState{std::move(batch)}));
  env().pass_up(std::move(batch));
}

/// Brings the lineage up to date. `told_view` is the view of a sender that knew its leader to be
/// confirmed, which this member may not have heard yet.
void StateTransfer::note_leader(std::uint64_t told_view) {
  if (holding_ != Header::CURRENT) return;
  if (told_view < lineage_.chosen_view) told_view = 0;
  const std::uint64_t led_view =
      std::max(told_view, leader_status_.confirmed ? view_->id.number : 0);
  // As FLUSH ends a view, a member that was cut off delivers multicasts that no leader has seen.
  const bool ending = flushed_ && next_leader_status_.view.number > view_->id.number;
  const bool under_leader = leader_status_.led || told_view == view_->id.number;
  const bool led = (under_leader && !ending) || led_view > lineage_.led_view;
  lineage_.led_view = std::max(lineage_.led_view, led_view);
  if (led) lineage_.led_history = lineage_.history;
}

void StateTransfer::report_current(bool current) {
  env().pass_up(builtin_signal(StateCurrent{current}));
  tell_elector(current);
}

/// GMS votes in a view that FLUSH still holds back, and that view may put the state in dispute. So
/// with FLUSH, a state is called current for one view at a time.
void StateTransfer::tell_elector(bool current) {
  const ViewId view = flushed_ && current ? view_->id : ViewId{};
  env().pass_down(builtin_signal(StateCurrent{current, view}));
}

/// Asks senders to hold back their multicasts. Ordinary flow control cannot be used, because it
/// would stop the transfer of the state as well.
void StateTransfer::bound_backlog() {
  Header header = header_of(Header::HOLD);
  header.set_hold(backlog_bytes_ > backlog_limit_);
  if (!header.hold()) {
    for (const MemberId member : std::exchange(held_, {})) send(member, header);
    return;
  }
  for (const Member& member : view_->members) {
    if (held_.insert(member.id).second) send(member.id, header);
  }
}

// The provider's part.

void StateTransfer::answer_probes() {
  for (auto& [member, asker] : askers_) answer_probe(member, asker);
}

/// A probe is answered only once this member's multicasts go to all the members that the joiner
/// knows. A joiner must also wait for a contest to end, or it would find no current state and take
/// some other state for the group's.
void StateTransfer::answer_probe(MemberId joiner, Asker& asker, const StateSummary& summary) {
  if (!asker.probe || asker.probe->view() > view_->id.number) return;
  const bool contest = asker.probe->contest();
  if (contest ? summary.request == 0 && !prepare_claim(asker) : disputed_) return;
  asker.probe.reset();
  // A provider that joined after this member's last multicast would wait for that multicast for
  // ever.
  if (!heard_by_all_) multicast_numbered(Header::MARK, {.origin = self_id()});
  Header header = header_of(Header::ANSWER, asker.attempt);
  header.set_sequence(last_sent_);
  header.set_holding(holding_);
  header.set_awaits_holder(holding_ == Header::INITIAL && known_sources_);
  encode(lineage_, env().now(), *header.mutable_lineage());
  if (!contest) return send(joiner, header);
  claim_.set_empty(summary.empty);
  claim_.set_summary(summary.text);
  send(joiner, header, Bytes(claim_.SerializeAsString()));
}

void StateTransfer::take_fetch(const Header& header, const Batch& batch) {
  const auto asker = askers_.find(batch.origin);
  if (header.provider() != on_wire(self_id()) || asker == askers_.end()) return;
  if (asker->second.attempt == header.attempt()) asker->second.floor = read_digest(batch.body);
}

void StateTransfer::serve_next() {
  if (serving_ || holding_ != Header::CURRENT) return;
  for (auto& [joiner, asker] : askers_) {
    if (!asker.floor || !delivered_.covers(*asker.floor, *view_)) continue;
    asker.floor.reset();
    serving_ = Serving{joiner, asker.attempt};
    ++transfers_;
    Header header = header_of(Header::BEGIN, asker.attempt);
    encode(lineage_, env().now(), *header.mutable_lineage());
    header.set_marked(totally_ordered());
    send(joiner, header, write_digest(delivered_));
    if (!header.marked()) return;
    Header mark = header_of(Header::MARK, asker.attempt);
    mark.set_provider(on_wire(joiner));
    return send(everyone, mark);
  }
}

void StateTransfer::send_part(const StateGiven& given) {
  if (given.failed) return abort_serving();
  Header header = header_of(Header::PART, serving_->attempt);
  header.set_last(given.last);
  send(serving_->joiner, header, given.part);
  serving_->part_wanted = false;
  if (given.last) serving_.reset();
}

void StateTransfer::abort_serving() {
  send(serving_->joiner, header_of(Header::ABORT, serving_->attempt));
  serving_.reset();
  env().pass_up(builtin_signal(StateUnwanted{}));
}

// The wire.

wire::StateHeader StateTransfer::header_of(Header::Kind kind, std::uint64_t attempt) {
  Header header;
  header.set_kind(kind);
  header.set_attempt(attempt);
  return header;
}

Bytes StateTransfer::write_digest(const DeliveredSequences& progress) {
  wire::StateDigest digest;
  progress.write(*digest.mutable_sequences());
  return Bytes(digest.SerializeAsString());
}

DeliveredSequences StateTransfer::read_digest(const Bytes& bytes) const {
  DeliveredSequences progress;
  if (wire::StateDigest digest; parse(bytes.view(), digest)) progress.merge(digest.sequences());
  return progress;
}

/// A multicast is always looped back to its sender, because the sender must count it too.
void StateTransfer::multicast_numbered(Header::Kind kind, Batch&& batch) {
  Header header = header_of(kind);
  header.set_sequence(++last_sent_);
  header.set_no_loopback(std::exchange(batch.no_loopback, false));
  if (leader_status_.confirmed) header.set_led_view(view_->id.number);
  push_header(batch, header.SerializeAsString());
  env().pass_down(std::move(batch));
  heard_by_all_ = true;
}

void StateTransfer::send(MemberId to, const Header& header, Bytes body) {
  Batch batch{.origin = self_id(), .destination = to, .body = std::move(body)};
  push_header(batch, header.SerializeAsString());
  env().pass_down(std::move(batch));
}

LayerType state_transfer_layer() {
  return {
      .name = "STATE_TRANSFER",
      .summary = "Gives a joiner the application's state, then exactly the multicasts after it",
      .rank = Rank::state_transfer,
      .attributes = {{"backlog_bytes", AttributeType::size, "8M",
                      "Multicasts kept back during a transfer; beyond this, senders are made "
                      "to wait"},
                     {"after_merge", AttributeType::boolean, "true",
                      "After a merge, one subgroup's state is chosen, and the other members "
                      "take it over"}},
      .create = create_layer<StateTransfer>,
      .wire_use = [](const Attributes& attributes) {
        return WireUse{.settings = attributes.boolean("after_merge") ? "" : "after_merge=false"};
      }};
}

}  // namespace covey
