#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "covey/clock.h"
#include "covey/view.h"

namespace covey {

/// What one member sees of its window to another. Idle windows are left out.
struct WindowState {
  MemberId member{};
  bool multicasts = false;
  std::size_t unconfirmed_bytes = 0;
  Duration blocking{};  ///< For how long the member's application has kept senders waiting.
  std::string fork;     ///< On which it has, if on one.
};

/// The state of a running member, for `covey probe` and for metrics.
struct Inspection {
  std::shared_ptr<const View> view = std::make_shared<const View>();
  std::map<std::string, std::uint64_t> counters;
  std::set<std::string> gauges;  ///< The names of the counters that may also fall.
  std::vector<WindowState> windows;
  MemberId leader{};
  bool behind = false;  ///< The application takes its messages too slowly.
};

/// A layer that adds to an inspection. It may be asked in the middle of another call.
class Inspectable {
 public:
  virtual ~Inspectable() = default;
  virtual void inspect(Inspection& inspection) const = 0;
};

/// Up, as the `value` of a `Signal`. The top of the stack answers it.
struct InspectionWanted {
  std::function<void(const Inspection&)> take;
};

/// Of this build, such as "0.2.0".
const char* release_version();

}  // namespace covey
