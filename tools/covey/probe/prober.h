#pragma once

#include <map>
#include <optional>

#include "group/probe.pb.h"
#include "stack/resolve.h"

namespace covey::tool::probe {

struct Surveyed {
  std::string name;  ///< Empty if neither it nor another member has told.
  Endpoint endpoint;
  std::optional<wire::ProbeReport> report;
  bool answers_discovery = false;
};

struct Census {
  std::map<MemberId, Surveyed> members;
  std::map<ViewId, std::vector<MemberId>> views;
  /// Frames of this cluster have come that the stack's keys do not fit.
  bool unreadable_frames = false;
};

/// Finds members by the stack's discovery and through each other's views, and fetches their
/// reports. It runs only the layers up to discovery, so it joins nothing.
Census take_census(ResolvedStack stack, const std::string& cluster, Duration wait);

inline ViewId view_of(const wire::ProbeReport& report) {
  return {report.view_number(), MemberId{report.view_creator()}};
}

}  // namespace covey::tool::probe
