#include "protocols/flush/plan.h"

#include <algorithm>
#include <set>
#include <vector>

#include "protocols/codec.h"
#include "protocols/control.h"
#include "protocols/flush/view_log.h"

namespace covey {
namespace {

using Reports = std::map<MemberId, wire::FlushReport>;

/// The view that the member is to come from. If another member has installed a view for which this
/// one was ready, multicasts may have been sent in it, and so this one must pass through it too.
std::optional<ViewId> origin_of(const wire::FlushReport& report,
                                const std::set<ViewId>& installed) {
  std::optional<ViewId> latest = decode(report.installed());
  for (const wire::ViewId& prepared : report.prepared()) {
    const auto id = decode(prepared);
    if (id && installed.contains(*id)) latest = std::max(latest, id);
  }
  return latest;
}

/// Each stream ends where the member that has most of it has it end.
void plan_streams(const ViewId& view, const Reports& reports, wire::FlushPlan::Subgroup& subgroup) {
  struct Extent {
    StreamPosition least = UINT64_MAX;
    StreamPosition most = 0;
    std::uint64_t holder = 0;
    int reports = 0;
  };
  std::map<std::uint64_t, Extent> extents;
  for (const std::uint64_t member : subgroup.members()) {
    const wire::FlushReport& report = reports.at(MemberId{member});
    if (decode(report.installed()) != view) continue;
    for (const wire::FlushReport::Stream& stream : report.streams()) {
      Extent& extent = extents[stream.sender()];
      ++extent.reports;
      extent.least = std::min(extent.least, stream.end());
      if (stream.end() <= extent.most) continue;
      extent.most = stream.end();
      extent.holder = member;
    }
  }
  for (const auto& [sender, extent] : extents) {
    wire::FlushPlan::Stream& stream = *subgroup.add_streams();
    stream.set_sender(sender);
    stream.set_end(extent.most);
    stream.set_holder(extent.holder);
    // A member that does not name the stream may lack all that the holder still keeps.
    stream.set_from(extent.reports == subgroup.members_size() ? extent.least : 0);
  }
}

}  // namespace

wire::FlushPlan make_flush_plan(const IndexedView& view, const Reports& reports) {
  std::set<ViewId> installed;
  for (const auto& [member, report] : reports) {
    if (const auto id = decode(report.installed())) installed.insert(*id);
  }
  wire::FlushPlan plan;
  std::map<ViewId, wire::FlushPlan::Subgroup*> subgroups;
  for (const Member& member : view.members()) {
    const auto origin = origin_of(reports.at(member.id), installed);
    if (!origin) continue;
    wire::FlushPlan::Subgroup*& subgroup = subgroups[*origin];
    if (subgroup == nullptr) {
      subgroup = plan.add_subgroups();
      encode(*origin, *subgroup->mutable_view());
    }
    subgroup->add_members(on_wire(member.id));
  }
  for (const auto& [origin, subgroup] : subgroups) plan_streams(origin, reports, *subgroup);
  return plan;
}

}  // namespace covey
