#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "covey/batch.h"
#include "group/relay.pb.h"

namespace covey::relay {

using Label = wire::SiteLabel;
using Sequence = std::uint64_t;

/// A batch on its way between sites, or a control message, which is a label alone.
struct Packet {
  Label label;
  Batch batch;
};

using PacketSink = std::function<void(Packet&&)>;

/// How long an acknowledgement waits for more to acknowledge.
inline constexpr auto ack_gathering_time = std::chrono::milliseconds(10);
/// The most bridges that a packet crosses.
inline constexpr int max_hops = 8;
inline constexpr Sequence max_sequence = Sequence{1} << 62;

bool is_site_name(const std::string& name);
/// Whether a label that came from the network is within the limits, and has the fields that its
/// kind needs.
bool is_valid(const Label& label);

/// An answer from `site` about the stream that `asked` belongs to.
Packet answer_to(const Label& asked, Label::Kind kind, Sequence sequence, const std::string& site);

/// To and from the form that crosses a bridge.
Batch pack_packet(Packet&& packet);
std::optional<Packet> unpack_packet(const Batch& batch);

}  // namespace covey::relay
