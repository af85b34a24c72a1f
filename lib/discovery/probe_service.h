#pragma once

#include <deque>

#include "stack/inspection.h"
#include "stack/signals.h"
#include "stack/stack_environment.h"

namespace covey {

/// Down to discovery, as the `value` of a `Signal`: asks a member for the part of its report that
/// begins at `offset`. The same `serial` gives parts of the same report.
struct ProbeQuestion {
  Contact to;
  std::uint64_t serial = 0;
  std::size_t offset = 0;
  ViewId known_view;  ///< The report need not list this view's members.
};

/// Up from discovery, in the same way.
struct ProbePart {
  MemberId from{};
  std::uint64_t serial = 0;
  std::size_t offset = 0;
  std::size_t total = 0;
  Bytes bytes;
};

/// Keeps the reports that `covey probe` is fetching from this member.
class ProbeReports {
 public:
  explicit ProbeReports(StackEnvironment& layer) : layer_(layer) {}

  /// Calls `take` with the report as the layer, now or soon, unless askers are too many. A report
  /// that is not kept is made only at the `start` of a fetch.
  void find(std::uint64_t serial, const ViewId& known_view, bool start,
            std::function<void(const Bytes&)> take);

 private:
  Bytes write(const Inspection& inspection, const ViewId& known_view) const;

  StackEnvironment& layer_;
  std::deque<std::pair<std::uint64_t, Bytes>> reports_;
  TimePoint next_report_;
};

}  // namespace covey
