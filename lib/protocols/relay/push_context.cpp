#include "protocols/relay/push_context.h"

#include <fmt/core.h>

#include "config/text.h"
#include "stack/features.h"
#include "stack/headers.h"

namespace covey::relay {
namespace {

Batch push_batch(const Environment& environment, const PushHeader& header, Bytes body) {
  Batch batch{.body = std::move(body)};
  push_tagged_header(batch, environment.tag(), header.SerializeAsString());
  return batch;
}

}  // namespace

PushHeader push_header_of(PushHeader::Kind kind, std::uint64_t push) {
  PushHeader header;
  header.set_kind(kind);
  header.set_push(push);
  return header;
}

std::string PushContext::objection() const {
  if (environment.resolved().find(Rank::state_transfer) == nullptr) {
    return fmt::format("the stack at site {} has no STATE_TRANSFER", site);
  }
  const Member* earlier = member_lacking(*view, Feature::state_push);
  if (earlier == nullptr) return {};
  return fmt::format("{} at site {} is of an earlier release", config::excerpt(earlier->name),
                     site);
}

void PushContext::send(const Peer& to, const PushHeader& header, Bytes body) {
  Packet packet{.batch = push_batch(environment, header, std::move(body))};
  if (to.site != site) {
    if (is_up(to.site)) outgoing.unicast(to.id, to.site, std::move(packet.batch));
    return;
  }
  packet.label.set_kind(Label::PUSH);
  packet.label.set_from_site(site);
  send_in_site(to.id, std::move(packet));
}

void PushContext::hint(const Peer& to, const PushHeader& header) {
  if (to.site == site) return send(to, header);
  Batch batch = push_batch(environment, header, {});
  batch.unreliable = true;
  outgoing.unicast(to.id, to.site, std::move(batch));
}

void PushContext::ask(const Peer& to, const PushHeader& header) {
  outgoing.probe_member(to.id, to.site);
  hint(to, header);
}

void PushContext::send_end(const Peer& to, std::uint64_t push, const std::string& failure) {
  PushHeader header = push_header_of(PushHeader::END, push);
  header.set_failure(failure);
  send(to, header);
}

void PushContext::multicast_marker(std::uint64_t push) {
  outgoing.multicast(push_batch(environment, push_header_of(PushHeader::MARKER, push), {}));
}

}  // namespace covey::relay
