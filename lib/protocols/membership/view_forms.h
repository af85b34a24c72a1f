#pragma once

#include <optional>

#include "protocols/membership/pending_changes.h"
#include "stack/indexed_view.h"

// A view travels whole, or as its difference from the view before it. These functions turn either
// form into the view as one member holds it.
namespace covey {

namespace wire {
class ViewDifference;
}  // namespace wire

/// A view lists who joined and departed as its creator saw it. This works out the same lists, and
/// who changed, from `previous`, which is null at a joiner. `pending` gives the reasons that the
/// view does not.
void describe_changes(View& view, const IndexedView* previous, const PendingChanges& pending);

/// How many of the first members of `next` stand in the same order in `previous`.
std::size_t count_kept(const IndexedView& previous, const View& next);

/// `next` must list its changes from `previous`.
void encode_difference(const IndexedView& previous, const View& next, wire::ViewDifference& out);
/// Returns nothing if the result is no valid view. `base` must be the view that `difference` names.
std::optional<View> apply_difference(const IndexedView& base,
                                     const wire::ViewDifference& difference);

}  // namespace covey
