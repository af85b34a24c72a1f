#include "protocols/relay/state_pushes.h"

#include "stack/headers.h"
#include "stack/signals.h"

namespace covey::relay {

void StatePushes::deliver(Batch&& batch, const Label& label) {
  const MemberId sender = batch.remote ? batch.remote->id : batch.origin;
  const bool counts = batch.destination == everyone && !batch.unreliable;
  const auto bytes = pop_tagged_header(batch, context_.environment.tag());
  if (counts) receiver_.keep(sender, label.sequence(), bytes ? nullptr : &batch);
  if (counts && !bytes && label.sequence() != 0) sender_.on_delivered(sender, label.sequence());
  if (!bytes) return context_.environment.pass_up(std::move(batch));
  if (PushHeader header; header.ParseFromString(*bytes) && context_.view && !leaving_) {
    receive({sender, label.from_site()}, header, batch.body);
  }
}

void StatePushes::receive(const Peer& from, const PushHeader& header, const Bytes& body) {
  switch (header.kind()) {
    case PushHeader::CALL:
      return answer_call(from, header);
    case PushHeader::POLL:
      if (!context_.state_current || context_.incoming.push() != header.push()) return;
      return context_.send(from, push_header_of(PushHeader::HOLDS, header.push()));
    case PushHeader::REDIRECT:
    case PushHeader::READY:
    case PushHeader::END:
    case PushHeader::ASK_SENDER:
    case PushHeader::MARKER:
      return sender_.receive(from, header, body);
    default:
      return receiver_.receive(from, header, body);
  }
}

/// Two sites that pushed to each other at once would swap their states. Each push calls for markers
/// only after its receiver is busy, so at least one of the two is refused here.
void StatePushes::answer_call(const Peer& from, const PushHeader& call) {
  if (from.site == context_.site && receiver_.busy()) {
    return context_.send_end(from, call.push(), "this site is itself being pushed a state");
  }
  if (context_.outgoing.reaches(call.site())) context_.multicast_marker(call.push());
}

bool StatePushes::notify_up(const Event& event) {
  if (const auto* wanted = builtin_if<StateWanted>(event)) {
    begin_serving(wanted->transfer);
  } else if (builtin_if<StateUnwanted>(event) != nullptr) {
    context_.serving = false;
  } else if (const auto* received = builtin_if<StateReceived>(event)) {
    if (received->last) take_positions(received->transfer);
  } else if (const auto* state = builtin_if<StateCurrent>(event)) {
    context_.state_current = state->current;
    if (!state->current)
      sender_.finish("a merge or another push has put this site's state in doubt");
    receiver_.on_state_current();
  } else if (const auto* annex = signal_if<StateAnnex>(event)) {
    annex_ = *annex;
    return true;
  } else if (const auto* begun = signal_if<ReplacementBegun>(event)) {
    receiver_.on_replacement_begun(begun->granted);
    return true;
  }
  return false;
}

bool StatePushes::notify_down(const Event& event) {
  if (const auto* request = signal_if<PushState>(event)) {
    sender_.start(*request);
    return true;
  }
  if (const auto* snapshot = signal_if<Snapshot>(event)) {
    sender_.on_snapshot(*snapshot);
    sender_.settle();
    return true;
  }
  const auto* given = builtin_if<StateGiven>(event);
  if (given != nullptr && given->transfer == served_transfer_ && (given->last || given->failed)) {
    context_.serving = false;
  }
  const auto* taken = builtin_if<StateTaken>(event);
  return taken != nullptr && receiver_.on_taken(*taken);
}

void StatePushes::begin_serving(std::uint64_t transfer) {
  if (transfer == std::exchange(served_transfer_, transfer)) return;
  context_.serving = true;
  context_.environment.pass_down(
      Signal{StateAnnex{transfer, write_positions(context_.incoming.positions())}});
}

/// A provider of release 0.1 sends none.
void StatePushes::take_positions(std::uint64_t transfer) {
  const StateAnnex annex = std::exchange(annex_, {});
  const auto positions = annex.transfer == transfer ? read_positions(annex.bytes) : std::nullopt;
  context_.incoming.continue_from(positions.value_or(Positions{}));
}

void StatePushes::install(std::shared_ptr<const View> view) {
  context_.view = std::move(view);
  sender_.on_view();
  receiver_.on_view();
}

void StatePushes::on_answer(const Label& answer) {
  sender_.on_answer(answer);
  if (answer.kind() == Label::GONE) receiver_.on_gone(MemberId{answer.from()});
}

void StatePushes::on_site_down(const std::string& site) {
  sender_.on_site_down(site);
  receiver_.on_site_down(site);
}

void StatePushes::leave() {
  leaving_ = true;
  sender_.finish("this member is leaving");
  receiver_.finish("the member that was taking the state at that site is leaving");
}

}  // namespace covey::relay
