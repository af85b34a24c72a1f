#include "protocols/flush/flush.h"

#include "protocols/codec.h"
#include "protocols/flush/flush_protocol.h"
#include "stack/signals.h"

namespace covey {
namespace {

std::size_t window_of(Environment& environment, Rank rank) {
  return StackEnvironment::of(environment).resolved().find(rank)->attributes.size("max_credits");
}

}  // namespace

Flush::Flush(Environment& environment)
    : ControlProtocol(environment),
      unicast_capacity_(window_of(environment, Rank::unicast)),
      ordered_above_(stack().resolved().find(Rank::sequencer) != nullptr),
      multicasts_(window_of(environment, Rank::nakack), 0) {}

void Flush::handle_down(Batch&& batch) {
  if (batch.unreliable) return send_unreliable(std::move(batch));
  if (batch.destination != everyone) return push_unicast(std::move(batch));
  multicasts_.push(std::move(batch));
  send_multicasts();
}

void Flush::handle_up(Batch&& batch) {
  const auto bytes = pop_header(batch);
  if (!bytes) return env().pass_up(std::move(batch));
  Header header;
  if (!parse(*bytes, header)) return;
  const auto view = decode(header.view());
  if (!view) return count_malformed();
  receive(header, *view, std::move(batch));
}

void Flush::receive(const Header& header, const ViewId& view, Batch&& batch) {
  const MemberId from = batch.origin;
  // Only a member that has installed a view sends these in it, and they may overtake the commit.
  const bool proves_commit = header.kind() == Header::DATA || header.kind() == Header::UNRELIABLE ||
                             header.kind() == Header::CHECK;
  if (proves_commit && round_) commit(view);
  switch (header.kind()) {
    case Header::DATA:
      if (batch.destination != everyone) return take_unicast(header, view, std::move(batch));
      return take_multicast(header, view, std::move(batch));
    case Header::RECOVERED:
      batch.origin = MemberId{header.origin()};
      return take_multicast(header, view, std::move(batch));
    case Header::UNRELIABLE:
      return take_unreliable(view, std::move(batch));
    case Header::POLL:
      if (view_) acknowledge(from, header.unicast());
      return;
    case Header::CHECK:
      return take_check(from, header, view);
    case Header::MISSING:
      return repair_unicasts(from);
    case Header::ACK:
      if (header.unicast()) return take_unicast_ack(from, header);
      if (is_installed(view)) take_multicast_ack(from, header);
      return;
    case Header::STABLE:
      if (is_installed(view)) trim_log(from, header.stable());
      return;
    case Header::REPORT:
    case Header::PLAN:
    case Header::READY:
    case Header::COMMIT:
      if (round_ && round_->view->id() == view) take_round_message(header, batch);
      return;
    default:
      count_malformed();
  }
}

void Flush::notify_up(Event&& event) {
  if (const auto* change = std::get_if<ViewChange>(&event)) {
    return begin_round(IndexedView::of(*change));
  }
  // This layer's windows bound what waits in those below, and say what has not been confirmed.
  if (std::holds_alternative<Flow>(event) || builtin_if<Undelivered>(event) != nullptr) return;
  env().pass_up(std::move(event));
}

void Flush::notify_down(Event&& event) {
  if (const auto* pause = std::get_if<Pause>(&event)) return set_paused(pause->paused);
  if (const auto* leave = std::get_if<Leave>(&event)) return begin_leave(*leave);
  if (const auto* connect = std::get_if<Connect>(&event)) join_only_ = connect->join_only;
  env().pass_down(std::move(event));
}

void Flush::send_unreliable(Batch&& batch) {
  if (!view_) return;
  push_header(batch, header_of(Header::UNRELIABLE, view_->id()).SerializeAsString());
  env().pass_down(std::move(batch));
}

void Flush::take_unreliable(const ViewId& view, Batch&& batch) {
  if (!is_due(batch.origin, view) || (batch.destination == everyone && !is_installed(view))) return;
  batch.sent_in = view;
  env().pass_up(std::move(batch));
}

void Flush::send_multicasts() {
  while (view_ && !round_ && (ordered_above_ || !holds_loopback())) {
    auto entry = multicasts_.take_next();
    if (!entry) break;
    Header header = header_of(Header::DATA, view_->id());
    header.set_position(entry->start - view_start_);
    header.set_stable(told_stable_ = multicasts_.stable() - view_start_);
    header.set_ask(multicasts_.take_ask());
    send(everyone, header, entry->batch);
    entry->batch.origin = self_id();
    header.clear_ask();
    take_multicast(header, view_->id(), std::move(entry->batch));
  }
  report_flow(everyone, multicasts_.blocked());
  schedule_poll(multicasts_);
}

void Flush::take_multicast(const Header& header, const ViewId& view, Batch&& batch) {
  const auto log = logs_.find(view);
  if (log == logs_.end()) return;
  const MemberId sender = batch.origin;
  const IndexedView& members = is_installed(view) ? *view_ : *prepared_.at(view).to;
  if (!members.contains(sender)) return count_malformed();
  batch.sent_in = view;
  batch.destination = everyone;
  log->second.append(header.position(), std::move(batch));
  // During a flush, only the plan can say whether the others will deliver this multicast too.
  if (round_) return prepare_if_complete();
  deliver_multicasts(sender, UINT64_MAX);
  trim_log(sender, header.stable());
  if (header.ask()) acknowledge(sender, false);
}

void Flush::deliver_multicasts(MemberId sender, StreamPosition end) {
  ViewLog& log = logs_.at(view_->id());
  while (const Batch* next = log.take_next(sender, end)) {
    if (sender != self_id() || !next->no_loopback) env().pass_up(Batch(*next));
  }
}

void Flush::trim_log(MemberId sender, StreamPosition stable) {
  ViewLog& log = logs_.at(view_->id());
  log.trim(sender, stable);
  kept_bytes_ = log.bytes();
}

void Flush::report_flow(MemberId destination, bool blocked) {
  const bool changed =
      blocked ? blocked_.insert(destination).second : blocked_.erase(destination) > 0;
  if (!changed) return;
  urgent_polls_ = 0;
  env().pass_up(Flow{destination, blocked});
}

bool Flush::is_due(MemberId sender, const ViewId& view) const {
  return view_ && view_->contains(sender) && view.number <= view_->id().number;
}

wire::FlushHeader Flush::header_of(Header::Kind kind, const ViewId& view) {
  Header header;
  header.set_kind(kind);
  encode(view, *header.mutable_view());
  return header;
}

void Flush::send(MemberId to, const Header& header, const Batch& content) {
  Batch batch{.destination = to,
              .no_loopback = to == everyone,
              .headers = content.headers,
              .body = content.body};
  push_header(batch, header.SerializeAsString());
  env().pass_down(std::move(batch));
}

LayerType flush_layer() {
  return {.name = "FLUSH",
          .summary =
              "Members that pass together from one view to the next have delivered the "
              "same multicasts in the first",
          .rank = Rank::flush,
          .attributes = {{"bypass", AttributeType::boolean, "false",
                          "Act as if the stack had no FLUSH, and fit a group without it"}},
          .create = [](Environment& environment,
                       const Attributes& attributes) -> std::unique_ptr<Protocol> {
            if (attributes.boolean("bypass")) return std::make_unique<Protocol>(environment);
            return std::make_unique<Flush>(environment);
          },
          .wire_use =
              [](const Attributes& attributes) {
                return attributes.boolean("bypass") ? WireUse{WireUse::Stage::absent} : WireUse{};
              }};
}

}  // namespace covey
