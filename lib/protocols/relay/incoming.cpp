#include "protocols/relay/incoming.h"

#include <memory>

#include "stack/features.h"

namespace covey::relay {

IncomingStreams::IncomingStreams(Environment& environment, std::string site, Handlers handlers)
    : environment_(environment), site_(std::move(site)), handlers_(std::move(handlers)) {}

void IncomingStreams::receive(Packet&& packet) {
  auto& [label, batch] = packet;
  const bool admitted =
      batch.unreliable || (label.to() == 0 ? admit_multicast(label) : admit_unicast(label));
  if (!admitted || label.kind() != Label::DATA) return;
  batch.remote = std::make_shared<const Member>(
      Member{.id = MemberId{label.from()}, .name = label.from_name(), .site = label.from_site()});
  handlers_.deliver(std::move(packet));
}

Sequence& IncomingStreams::next_in_stream(const Label& label) {
  Position& position = multicasts_.of(MemberId{label.from()});
  if (position.next == 0) position.site = label.from_site();
  return position.next;
}

bool IncomingStreams::admit_local(const Label& label) {
  if (label.sequence() == 0) return true;
  Sequence& next = next_in_stream(label);
  if (label.sequence() < next) return false;
  next = label.sequence() + 1;
  return true;
}

void IncomingStreams::continue_from(const Positions& positions) {
  multicasts_ = {};
  for (const auto& [sender, position] : positions.senders) multicasts_.of(sender) = position;
  push_ = positions.push;
}

/// Each master passes a stream on without gaps, but a successor may start further back.
bool IncomingStreams::admit_multicast(const Label& label) {
  const bool data = label.kind() == Label::DATA;
  const Sequence position = data ? label.sequence() : label.targets(0).floor();
  Sequence& next = next_in_stream(label);
  if (position < next) return false;
  const bool gap = next != 0 && position > next;
  next = data ? position + 1 : position;
  if (gap) handlers_.gap(label.from_site());
  return true;
}

bool IncomingStreams::admit_unicast(const Label& label) {
  const SequenceFilter::Verdict verdict = unicasts_.judge(label);
  if (verdict.missing) handlers_.answer(answer_to(label, Label::RESEND, verdict.next, site_));
  if (verdict.pass || label.kind() == Label::PROBE) {
    Packet& ack = acks_[MemberId{label.from()}];
    ack = answer_to(label, Label::ACK, verdict.next - 1, site_);
    ack.label.set_level(advertised_number(environment_.self(), feature_level_key, 0));
    timer_.start_within(ack_gathering_time);
  }
  return verdict.pass;
}

void IncomingStreams::flush() {
  for (auto& [sender, ack] : std::exchange(acks_, {})) handlers_.answer(std::move(ack));
}

}  // namespace covey::relay
