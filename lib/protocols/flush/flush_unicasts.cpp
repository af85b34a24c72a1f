#include <algorithm>

#include "protocols/flush/flush_protocol.h"

namespace covey {

void Flush::push_unicast(Batch&& batch) {
  const MemberId to = batch.destination;
  if (!view_ || !view_->contains(to)) return;
  auto found = outbound_.find(to);
  if (found == outbound_.end()) {
    found = outbound_.emplace(to, Outbound{{unicast_capacity_, retired_}}).first;
    if (to != self_id()) found->second.window.add_receiver(to);
  }
  batch.sent_in = view_->id();
  found->second.window.push(std::move(batch));
  send_unicasts(to, found->second);
}

void Flush::send_unicasts(MemberId to, Outbound& outbound) {
  while (to != self_id() || !holds_loopback()) {
    auto entry = outbound.window.take_next();
    if (!entry) break;
    if (to == self_id()) {
      env().pass_up(std::move(entry->batch));
      continue;
    }
    transmit_unicast(to, outbound, *entry, outbound.window.take_ask());
    outbound.kept.push_back(std::move(*entry));
  }
  report_flow(to, outbound.window.blocked());
  schedule_poll(outbound.window);
}

void Flush::transmit_unicast(MemberId to, const Outbound& outbound, const StreamEntry& entry,
                             bool ask) {
  Header header = header_of(Header::DATA, entry.batch.sent_in);
  header.set_position(entry.start);
  header.set_stable(outbound.window.stable());
  header.set_ask(ask);
  send(to, header, entry.batch);
}

/// A unicast that is dropped here leaves a gap, which the sender's check after its next view finds.
void Flush::take_unicast(const Header& header, const ViewId& view, Batch&& batch) {
  const MemberId from = batch.origin;
  if (!is_due(from, view)) return;
  inbound_.advance(from, header.stable());
  if (header.position() != inbound_.of(from)) return;
  inbound_.advance(from, header.position() + stream_cost(batch));
  batch.sent_in = view;
  env().pass_up(std::move(batch));
  if (header.ask()) acknowledge(from, true);
}

/// Unicasts are lost only while one of the two members lacks the other in its view, or is behind
/// the other's view. In either case the sender installs another view afterwards.
void Flush::check_unicasts() {
  for (const auto& [member, outbound] : outbound_) {
    if (outbound.kept.empty()) continue;
    Header header = header_of(Header::CHECK, view_->id());
    header.set_position(outbound.window.end());
    send(member, header);
  }
}

void Flush::take_check(MemberId from, const Header& header, const ViewId& view) {
  if (!is_due(from, view) || inbound_.of(from) >= header.position()) return;
  send(from, header_of(Header::MISSING, view));
}

void Flush::repair_unicasts(MemberId to) {
  const auto found = outbound_.find(to);
  if (found == outbound_.end()) return;
  const Outbound& outbound = found->second;
  repaired_ += outbound.kept.size();
  for (const StreamEntry& entry : outbound.kept) {
    transmit_unicast(to, outbound, entry, &entry == &outbound.kept.back());
  }
}

void Flush::take_unicast_ack(MemberId from, const Header& header) {
  const auto found = outbound_.find(from);
  if (found == outbound_.end()) return;
  Outbound& outbound = found->second;
  note_ack(outbound.window, from, header, header.position());
  while (!outbound.kept.empty() && outbound.kept.front().end() <= outbound.window.stable()) {
    outbound.kept.pop_front();
  }
  send_unicasts(from, outbound);
  leave_if_confirmed();
}

void Flush::close_unicasts(MemberId member) {
  const auto closed = outbound_.extract(member);
  if (!closed) return;
  retired_ = std::max(retired_, closed.mapped().window.end());
  report_flow(member, false);
}

}  // namespace covey
