#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "stack/indexed_view.h"
#include "stack/timer.h"

namespace covey {

namespace wire {
class Liveness;
}  // namespace wire

/// Carries multicasts through a large view that has no IP multicast, with a few dozen connections
/// at each member. Acknowledgements, votes and repairs travel the same way.
///
/// Routes follow the members' ids, as in Pastry. A sender splits the ids into eight ranges by their
/// first three bits, and hands the frame to one member of each range but its own. That member
/// splits its range by the next three bits, and so on. The ranges shrink at each hop, so no frame
/// loops or arrives twice, even while the members hold different views. A frame that a failed relay
/// loses is repaired like any other.
class Relays {
 public:
  struct Hooks {
    /// Adds the header to the batch, and sends the batch to the member that it addresses.
    std::function<void(Batch&&, const wire::Liveness& header)> send;
    /// Whether a member is better not asked to pass frames on.
    std::function<bool(MemberId)> avoid;
  };

  /// The most that the header of a frame with one origin takes.
  static constexpr std::size_t max_header_bytes = 24;

  /// How many origins a unicast with these contents may have.
  static std::size_t max_origins(const Batch& batch);

  Relays(Environment& environment, Hooks hooks)
      : environment_(environment), hooks_(std::move(hooks)) {}

  void install(std::shared_ptr<const IndexedView> view) { view_ = std::move(view); }
  /// Passes a multicast on to those whose ids begin with the same `prefix_bits` as this member's.
  void spread(const Batch& batch, MemberId origin, unsigned prefix_bits);
  /// Passes a unicast on towards its target. Small frames wait a moment, and those that are equal
  /// go on as one, so that the answers of thousands reach the target as a few frames.
  void route(Batch&& batch, std::span<const std::uint64_t> origins, MemberId target);

 private:
  using Ids = std::span<const MemberId>;

  Ids range_of(std::uint64_t id, unsigned prefix_bits) const;
  MemberId choose(Ids range, unsigned prefix_bits) const;
  void send_towards(Batch batch, std::span<const std::uint64_t> origins, MemberId target);
  void send_held();

  Environment& environment_;
  const Hooks hooks_;
  std::shared_ptr<const IndexedView> view_;
  /// The origins of the frames that wait, by target, headers and body.
  std::map<std::tuple<MemberId, std::string, std::string>, std::vector<std::uint64_t>> held_;
  std::size_t held_origins_ = 0;
  Timer timer_{environment_, [this] { send_held(); }};
  std::uint64_t& relayed_frames_ = environment_.counter("relayed_frames");
};

}  // namespace covey
