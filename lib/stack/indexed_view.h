#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "covey/batch.h"
#include "stack/features.h"

namespace covey {

/// The largest view in which every member talks to every other, unless the coordinator advertises
/// another size under `full_mesh_key`.
inline constexpr std::size_t default_full_mesh = 32;
inline constexpr const char* full_mesh_key = "mesh";

/// A view, with what the layers would otherwise each work out from it. It is made once for a view,
/// so that no layer needs a table of all members or a search through them. Immutable.
class IndexedView {
 public:
  /// The members stand on this many rings: in the view's order, and in that of their random ids.
  static constexpr std::size_t rings = 2;

  explicit IndexedView(View view);
  /// The event's own index, or a new one if an application's layer made the event.
  static std::shared_ptr<const IndexedView> of(const ViewChange& change);

  const View& view() const { return view_; }
  const ViewId& id() const { return view_.id; }
  const std::vector<Member>& members() const { return view_.members; }
  std::size_t size() const { return view_.members.size(); }
  const Member& coordinator() const { return view_.coordinator(); }

  std::optional<std::size_t> position(MemberId member) const;
  /// Null if it is no member.
  const Member* find(MemberId member) const;
  bool contains(MemberId member) const { return position(member).has_value(); }
  /// In rising order.
  std::span<const MemberId> sorted_ids() const { return sorted_ids_; }
  /// The members that count in a quorum, in rising order. Those are all but the observers, unless a
  /// member knows no roles: all must count alike for the moment until the observers have left.
  std::span<const MemberId> voter_ids() const { return voter_ids_; }
  /// The member for which the others vote. It is the coordinator if a member knows no roles.
  const Member& candidate() const { return *find(view_.candidate); }

  /// Whether every member has the feature.
  bool has(Feature feature) const { return level_ >= static_cast<std::size_t>(feature); }
  /// Whether the members talk only to a few others each. All who hold the view agree on this.
  bool large() const { return large_; }
  /// The member that stands `steps` after `from` on a ring, or before it if `steps` is negative.
  /// Requires a view that contains `from`, and fewer steps than members.
  MemberId along_ring(std::size_t ring, MemberId from, std::ptrdiff_t steps) const;

 private:
  View view_;
  std::vector<MemberId> sorted_ids_;
  std::vector<MemberId> voter_ids_;
  std::vector<std::uint32_t> positions_;  ///< In the view, of each of `sorted_ids_`.
  std::size_t level_ = SIZE_MAX;
  bool large_ = false;
};

}  // namespace covey
