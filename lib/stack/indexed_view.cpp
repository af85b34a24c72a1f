#include "stack/indexed_view.h"

#include <algorithm>

namespace covey {

IndexedView::IndexedView(View view) : view_(std::move(view)) {
  std::vector<std::pair<MemberId, std::uint32_t>> entries;
  entries.reserve(size());
  for (const Member& member : view_.members) {
    entries.emplace_back(member.id, entries.size());
    level_ = std::min(level_, level_of(member));
  }
  std::ranges::sort(entries);
  for (const auto& [id, position] : entries) {
    sorted_ids_.push_back(id);
    positions_.push_back(position);
    if (!has(Feature::roles) || !view_.members[position].observer()) voter_ids_.push_back(id);
  }
  if (size() > 0 && (!has(Feature::roles) || !contains(view_.candidate))) {
    view_.candidate = coordinator().id;
  }
  large_ = size() > 1 && has(Feature::large_groups) &&
           size() > advertised_number(coordinator(), full_mesh_key, default_full_mesh);
}

std::shared_ptr<const IndexedView> IndexedView::of(const ViewChange& change) {
  if (change.indexed && &change.indexed->view() == change.view.get()) return change.indexed;
  return std::make_shared<const IndexedView>(*change.view);
}

std::optional<std::size_t> IndexedView::position(MemberId member) const {
  const auto found = std::ranges::lower_bound(sorted_ids_, member);
  if (found == sorted_ids_.end() || *found != member) return {};
  return positions_[found - sorted_ids_.begin()];
}

const Member* IndexedView::find(MemberId member) const {
  const auto place = position(member);
  return place ? &view_.members[*place] : nullptr;
}

MemberId IndexedView::along_ring(std::size_t ring, MemberId from, std::ptrdiff_t steps) const {
  const auto moved = [&](std::ptrdiff_t place) {
    return static_cast<std::size_t>(place + steps + std::ssize(sorted_ids_)) % size();
  };
  if (ring == 0) return view_.members[moved(find(from) - view_.members.data())].id;
  return sorted_ids_[moved(std::ranges::lower_bound(sorted_ids_, from) - sorted_ids_.begin())];
}

}  // namespace covey
