#include "protocols/relay/packet.h"

#include <algorithm>

#include "base/buffer.h"
#include "base/byte_order.h"
#include "base/limits.h"
#include "protocols/relay/site_file.h"

namespace covey::relay {
namespace {

constexpr std::size_t label_length_bytes = 4;
constexpr std::size_t max_label_bytes = 16'000;

bool is_sound_route(const Label::Route& route) {
  return is_site_name(route.site()) && route.via_size() < max_hops &&
         std::ranges::all_of(route.via(), is_site_name) && route.offline_size() <= int{max_sites} &&
         std::ranges::all_of(route.offline(), is_site_name);
}

bool is_sound_switch(const Label::Switch& told) {
  return is_site_name(told.site()) && told.state() < max_sequence;
}

bool is_sound_target(const Label::Target& target) {
  return is_site_name(target.site()) && target.floor() < max_sequence;
}

}  // namespace

bool is_site_name(const std::string& name) {
  return !name.empty() && name.size() <= max_site_name_bytes;
}

bool is_valid(const Label& label) {
  const bool travels = label.kind() <= Label::GONE;
  return Label::Kind_IsValid(label.kind()) && is_site_name(label.from_site()) &&
         label.from_name().size() <= limits::name_bytes && label.sequence() < max_sequence &&
         label.headers().size() <= UINT16_MAX && travels == !label.targets().empty() &&
         (label.kind() == Label::ROUTES || label.routes().empty()) &&
         std::max({label.targets_size(), label.routes_size(), label.switches_size()}) <=
             static_cast<int>(max_sites) &&
         std::ranges::all_of(label.targets(), is_sound_target) &&
         std::ranges::all_of(label.routes(), is_sound_route) &&
         std::ranges::all_of(label.switches(), is_sound_switch);
}

Packet answer_to(const Label& asked, Label::Kind kind, Sequence sequence, const std::string& site) {
  Packet answer;
  answer.label.set_kind(kind);
  answer.label.set_from(asked.to());
  answer.label.set_from_site(site);
  answer.label.add_targets()->set_site(asked.from_site());
  answer.label.set_to(asked.from());
  answer.label.set_sequence(sequence);
  answer.label.set_probe(asked.probe());
  return answer;
}

Batch pack_packet(Packet&& packet) {
  packet.label.set_headers(std::move(packet.batch.headers));
  const std::string label = packet.label.SerializeAsString();
  const std::string_view body = packet.batch.body.view();
  Buffer buffer(label_length_bytes + label.size() + body.size());
  store_integer(buffer.data(), static_cast<std::uint32_t>(label.size()));
  std::ranges::copy(body, std::ranges::copy(label, buffer.data() + label_length_bytes).out);
  return {.unreliable = packet.batch.unreliable, .body = buffer.freeze(buffer.size())};
}

std::optional<Packet> unpack_packet(const Batch& batch) {
  if (batch.body.size() < label_length_bytes) return {};
  const std::size_t size = load_integer<std::uint32_t>(batch.body.data());
  const Bytes rest = batch.body.slice(label_length_bytes);
  Packet packet;
  if (size > rest.size() || size > limits::frame_bytes ||
      !packet.label.ParseFromArray(rest.data(), static_cast<int>(size)) ||
      !is_valid(packet.label)) {
    return {};
  }
  packet.batch = {.unreliable = batch.unreliable,
                  .headers = std::move(*packet.label.mutable_headers()),
                  .body = rest.slice(size)};
  packet.label.clear_headers();
  // Fields of a later version are passed on, as long as they fit into a header.
  if (!packet.label.targets().empty() && packet.label.ByteSizeLong() > max_label_bytes) return {};
  return packet;
}

}  // namespace covey::relay
