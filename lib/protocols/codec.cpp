#include "protocols/codec.h"

#include <algorithm>
#include <set>

#include "base/byte_order.h"
#include "base/limits.h"
#include "group/view.pb.h"
#include "protocols/control.h"

namespace covey {
namespace {

using WireEntries = google::protobuf::RepeatedPtrField<wire::Member::Entry>;

/// A view number above this is invalid. No real group gets near it, and adding to it cannot
/// overflow.
constexpr std::uint64_t max_view_number = std::uint64_t{1} << 62;

void encode_entries(const Metadata& entries, WireEntries& out) {
  for (const auto& [key, value] : entries) {
    wire::Member::Entry& entry = *out.Add();
    entry.set_key(key);
    entry.set_value(value);
  }
}

bool decode_entries(const WireEntries& entries, Metadata& out) {
  std::size_t bytes = 0;
  for (const auto& entry : entries) {
    bytes += entry.key().size() + entry.value().size();
    if (bytes > limits::metadata_bytes) return false;
    out[entry.key()] = entry.value();
  }
  return true;
}

bool decode_history(const wire::View& view, View& out) {
  for (const auto& subgroup : view.subgroups()) {
    const auto id = decode(subgroup.id());
    if (!id) return false;
    Subgroup& added = out.subgroups.emplace_back(Subgroup{*id});
    for (const auto member : subgroup.members()) added.members.push_back(MemberId{member});
  }
  for (const auto& departure : view.departures()) {
    if (departure.reason() > static_cast<std::uint32_t>(LeaveReason::separated)) return false;
    out.departed.push_back(
        {{.id = MemberId{departure.member()}}, static_cast<LeaveReason>(departure.reason())});
  }
  return true;
}

}  // namespace

std::string encode(const Endpoint& endpoint) {
  if (endpoint.empty()) return {};
  const int size = endpoint.family == Endpoint::Family::v4 ? 4 : 16;
  std::string bytes(endpoint.address.begin(), endpoint.address.begin() + size);
  append_integer(bytes, endpoint.port);
  return bytes;
}

Endpoint decode_endpoint(std::string_view bytes) {
  if (bytes.size() != 6 && bytes.size() != 18) return {};
  const std::string_view address = bytes.substr(0, bytes.size() - 2);
  Endpoint endpoint{.port = load_integer<std::uint16_t>(bytes.data() + address.size()),
                    .family = address.size() == 4 ? Endpoint::Family::v4 : Endpoint::Family::v6};
  std::ranges::copy(address, endpoint.address.begin());
  return endpoint;
}

void encode(const ViewId& id, wire::ViewId& out) {
  out.set_number(id.number);
  out.set_creator(on_wire(id.creator));
}

std::optional<ViewId> decode(const wire::ViewId& id) {
  if (id.number() == 0 || id.number() > max_view_number || id.creator() == 0) return {};
  return ViewId{id.number(), MemberId{id.creator()}};
}

void encode(const Member& member, wire::Member& out) {
  out.set_id(on_wire(member.id));
  out.set_name(member.name);
  out.set_endpoint(encode(member.endpoint));
  encode_entries(member.metadata, *out.mutable_metadata());
  encode_entries(member.advertised, *out.mutable_advertised());
}

std::optional<Member> decode(const wire::Member& member) {
  if (member.id() == 0 || member.name().size() > limits::name_bytes) return {};
  Member out{.id = MemberId{member.id()},
             .name = member.name(),
             .endpoint = decode_endpoint(member.endpoint())};
  if (!decode_entries(member.metadata(), out.metadata)) return {};
  if (!decode_entries(member.advertised(), out.advertised)) return {};
  return out;
}

void encode(const View& view, wire::View& out) {
  encode(view.id, *out.mutable_id());
  for (const Member& member : view.members) encode(member, *out.add_members());
  if (!view.members.empty() && view.candidate != view.coordinator().id) {
    out.set_candidate(on_wire(view.candidate));
  }
  for (const Subgroup& subgroup : view.subgroups) {
    wire::View::Subgroup& added = *out.add_subgroups();
    encode(subgroup.id, *added.mutable_id());
    for (const MemberId member : subgroup.members) added.add_members(on_wire(member));
  }
  for (const auto& [member, reason] : view.departed) {
    wire::View::Departure& added = *out.add_departures();
    added.set_member(on_wire(member.id));
    added.set_reason(static_cast<std::uint32_t>(reason));
  }
}

std::optional<View> decode(const wire::View& view) {
  return view.members().empty() ? std::nullopt : decode_allowing_empty(view);
}

std::optional<View> decode_allowing_empty(const wire::View& view) {
  const auto id = decode(view.id());
  const int longest =
      std::max({view.members_size(), view.subgroups_size(), view.departures_size()});
  if (!id || longest > static_cast<int>(limits::members)) return {};
  View out{.id = *id, .candidate = MemberId{view.candidate()}};
  std::set<MemberId> seen;
  for (const auto& encoded : view.members()) {
    auto member = decode(encoded);
    if (!member || !seen.insert(member->id).second) return {};
    out.members.push_back(std::move(*member));
  }
  if (!decode_history(view, out)) return {};
  return out;
}

}  // namespace covey
