#include "discovery/probe_service.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/values.h"
#include "group/probe.pb.h"
#include "protocols/codec.h"
#include "protocols/control.h"

namespace covey {
namespace {

constexpr std::size_t max_kept_reports = 4;
constexpr Duration report_spacing = std::chrono::milliseconds(20);

std::string settings_of(const ResolvedLayer& layer) {
  std::string text;
  for (const Attribute& row : layer.type->attributes) {
    if (row.secret || row.type == AttributeType::text || row.type == AttributeType::hosts) continue;
    text += fmt::format("{}{}={}", text.empty() ? "" : ";", row.name,
                        config::format_value(layer.attributes.value(row.name)));
  }
  return text;
}

void write_view(const View& view, const ViewId& known, wire::ProbeReport& report) {
  report.set_view_number(view.id.number);
  report.set_view_creator(on_wire(view.id.creator));
  if (view.id == known) return;
  for (const Member& member : view.members) {
    wire::ProbeReport::Peer& peer = *report.add_members();
    peer.set_id(on_wire(member.id));
    peer.set_name(member.name);
    peer.set_endpoint(encode(member.endpoint));
  }
}

void write_window(const WindowState& state, wire::ProbeReport::Window& window) {
  window.set_member(on_wire(state.member));
  window.set_multicasts(state.multicasts);
  window.set_unconfirmed_bytes(state.unconfirmed_bytes);
  window.set_blocking_ms(state.blocking / std::chrono::milliseconds(1));
  window.set_fork(state.fork);
}

}  // namespace

void ProbeReports::find(std::uint64_t serial, const ViewId& known_view, bool start,
                        std::function<void(const Bytes&)> take) {
  const auto kept = std::ranges::find(reports_, serial, &decltype(reports_)::value_type::first);
  if (kept != reports_.end()) return take(kept->second);
  if (!start || layer_.now() < next_report_) return;
  next_report_ = layer_.now() + report_spacing;
  const auto keep = [this, serial, known_view,
                     take = std::move(take)](const Inspection& inspection) {
    layer_.enter([this, serial, take, report = write(inspection, known_view)] {
      if (reports_.size() == max_kept_reports) reports_.pop_front();
      take(reports_.emplace_back(serial, report).second);
    });
  };
  layer_.pass_up(Signal{InspectionWanted{keep}});
}

Bytes ProbeReports::write(const Inspection& inspection, const ViewId& known_view) const {
  wire::ProbeReport report;
  report.set_name(layer_.self().name);
  report.set_version(release_version());
  for (const ResolvedLayer& layer : layer_.resolved().layers) {
    wire::ProbeReport::Layer& told = *report.add_layers();
    told.set_name(layer.type->name);
    told.set_settings(settings_of(layer));
  }
  write_view(*inspection.view, known_view, report);
  report.set_leader(on_wire(inspection.leader));
  report.set_behind(inspection.behind);
  for (const WindowState& window : inspection.windows) write_window(window, *report.add_windows());
  for (const auto& [name, value] : inspection.counters) {
    wire::ProbeReport::Counter& counter = *report.add_counters();
    counter.set_name(name);
    counter.set_value(value);
  }
  return Bytes(report.SerializeAsString());
}

}  // namespace covey
