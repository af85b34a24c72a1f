#include "protocols/relay/positions.h"

#include "protocols/control.h"

namespace covey::relay {

Sequence Positions::next_of(MemberId sender) const {
  const auto found = senders.find(sender);
  return found != senders.end() ? found->second.next : 0;
}

Bytes write_positions(const Positions& positions) {
  wire::StreamPositions message;
  message.set_push(positions.push);
  for (const auto& [sender, position] : positions.senders) {
    if (position.next == 0) continue;
    auto& entry = *message.add_positions();
    entry.set_sender(on_wire(sender));
    entry.set_site(position.site);
    entry.set_next(position.next);
  }
  return Bytes(message.SerializeAsString());
}

std::optional<Positions> read_positions(const Bytes& bytes) {
  wire::StreamPositions message;
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return {};
  Positions positions{.push = message.push()};
  for (const auto& entry : message.positions()) {
    if (!is_site_name(entry.site()) || entry.next() > max_sequence) return {};
    positions.senders[MemberId{entry.sender()}] = {entry.next(), entry.site()};
  }
  return positions;
}

}  // namespace covey::relay
