#pragma once

#include <map>

#include "group/flush.pb.h"
#include "stack/indexed_view.h"

namespace covey {

/// Decides from which view each member comes, and which multicasts it must have delivered there.
/// Requires a report of every member.
wire::FlushPlan make_flush_plan(const IndexedView& view,
                                const std::map<MemberId, wire::FlushReport>& reports);

}  // namespace covey
