#include "protocols/failure/relays.h"

#include <algorithm>
#include <bit>

#include "group/failure.pb.h"
#include "protocols/control.h"

namespace covey {
namespace {

constexpr unsigned id_bits = 64;
constexpr unsigned bits_per_hop = 3;
constexpr std::size_t max_held_frame_bytes = 160;
constexpr Duration holding_time = std::chrono::milliseconds(1);
/// This many origins fit one header. Once so many wait, they are sent at once.
constexpr std::size_t max_held_origins = 1024;
/// How many members of a range are tried for one that need not be avoided.
constexpr std::size_t max_relay_candidates = 16;

/// The bits of an id that follow its first `prefix_bits`.
std::uint64_t suffix_mask(unsigned prefix_bits) {
  return prefix_bits >= id_bits ? 0 : UINT64_MAX >> prefix_bits;
}

}  // namespace

std::size_t Relays::max_origins(const Batch& batch) {
  return batch.headers.size() + batch.body.size() <= max_held_frame_bytes ? max_held_origins : 1;
}

/// The members whose ids begin with the same `prefix_bits` as `id`.
Relays::Ids Relays::range_of(std::uint64_t id, unsigned prefix_bits) const {
  const Ids all = view_->sorted_ids();
  const std::uint64_t suffix = suffix_mask(prefix_bits);
  return {std::ranges::lower_bound(all, MemberId{id & ~suffix}),
          std::ranges::upper_bound(all, MemberId{id | suffix})};
}

/// Chooses the member whose id goes on most like this member's own. That spreads the work evenly,
/// and the choice seldom changes with the view.
MemberId Relays::choose(Ids range, unsigned prefix_bits) const {
  const std::uint64_t suffix = suffix_mask(prefix_bits);
  const MemberId ideal{(on_wire(range.front()) & ~suffix) |
                       (on_wire(environment_.self().id) & suffix)};
  const std::size_t first = std::ranges::lower_bound(range, ideal) - range.begin();
  for (std::size_t i = 0; i < std::min(range.size(), max_relay_candidates); ++i) {
    const MemberId candidate = range[(first + i) % range.size()];
    if (!hooks_.avoid(candidate)) return candidate;
  }
  return range[first % range.size()];
}

void Relays::spread(const Batch& batch, MemberId origin, unsigned prefix_bits) {
  const MemberId self = environment_.self().id;
  wire::Liveness header;
  header.mutable_relay()->add_origins(on_wire(origin));
  for (Ids rest = range_of(on_wire(self), prefix_bits); rest.size() > 1;
       rest = range_of(on_wire(self), prefix_bits)) {
    prefix_bits += bits_per_hop;
    header.mutable_relay()->set_prefix_bits(prefix_bits);
    while (!rest.empty()) {
      const Ids range = range_of(on_wire(rest.front()), prefix_bits);
      rest = rest.subspan(range.size());
      if (std::ranges::binary_search(range, self)) continue;
      ++relayed_frames_;
      hooks_.send(
          {.destination = choose(range, prefix_bits), .headers = batch.headers, .body = batch.body},
          header);
    }
  }
}

void Relays::route(Batch&& batch, std::span<const std::uint64_t> origins, MemberId target) {
  if (max_origins(batch) == 1) {
    return send_towards(std::move(batch), origins, target);
  }
  if (held_origins_ + origins.size() > max_held_origins) send_held();
  std::vector<std::uint64_t>& held = held_[{target, batch.headers, std::string(batch.body.view())}];
  held.insert(held.end(), origins.begin(), origins.end());
  held_origins_ += origins.size();
  if (!timer_.running()) timer_.start(holding_time);
}

void Relays::send_held() {
  held_origins_ = 0;
  for (const auto& [frame, origins] : std::exchange(held_, {})) {
    const auto& [target, headers, body] = frame;
    send_towards({.headers = headers, .body = Bytes(body)}, origins, target);
  }
}

void Relays::send_towards(Batch batch, std::span<const std::uint64_t> origins, MemberId target) {
  const unsigned shared = std::countl_zero(on_wire(target) ^ on_wire(environment_.self().id));
  const unsigned prefix_bits = (shared / bits_per_hop + 1) * bits_per_hop;
  const Ids range = range_of(on_wire(target), prefix_bits);
  if (range.empty()) return;
  batch.destination = choose(range, prefix_bits);
  batch.endpoint = {};

  const std::size_t used =
      batch.headers.size() + batch.body.size() + 2 * max_header_bytes + 4 * Protocol::header_cost;
  const std::size_t room = environment_.max_payload() - std::min(environment_.max_payload(), used);
  const std::size_t most = std::clamp<std::size_t>(room / sizeof(MemberId), 1, max_held_origins);
  for (; !origins.empty(); origins = origins.subspan(std::min(most, origins.size()))) {
    wire::Liveness header;
    header.mutable_relay()->set_target(on_wire(target));
    for (const auto origin : origins.first(std::min(most, origins.size()))) {
      header.mutable_relay()->add_origins(origin);
    }
    ++relayed_frames_;
    hooks_.send(Batch(batch), header);
  }
}

}  // namespace covey
