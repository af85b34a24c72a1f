#pragma once

#include <string>

namespace covey {

/// Decides whether its node takes new work. A node does so only while all its plug-ins agree.
/// Each is called on a thread of its own: once before the node's first load announcement, and then
/// every `jppf.node.throttling.check.period` ms. One that throws or hangs is reported, and counts
/// as refusing until it answers again.
class ThrottlingPlugin {
 public:
  virtual ~ThrottlingPlugin() = default;

  virtual bool accepts_new_jobs() = 0;
  /// Asked after each refusal, for `covey status` and the log.
  virtual std::string reason() const { return {}; }
};

}  // namespace covey
