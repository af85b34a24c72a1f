#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "covey/extensions.h"
#include "covey/log.h"
#include "throttling/settings.h"

namespace covey::throttling {

/// Asks the built-in plug-ins and those of `extensions`, each on a thread of its own, whether the
/// node takes new work. Thread-safe.
class Checker {
 public:
  /// Receives why the node takes no new work, or nothing if it does. It is called from one thread
  /// at a time, and must be quick.
  using Listener = std::function<void(std::optional<std::string> refusal)>;
  /// Describes the node before each check. It is called on the plug-ins' threads, and must not wait
  /// for a call to the checker.
  using Observer = std::function<NodeSnapshot()>;

  /// Waits for each plug-in's first answer, up to the timeout, and tells the listener the verdict
  /// before it returns. After that the listener hears of each change of verdict or reason.
  Checker(const Settings& settings, const Extensions& extensions, LogSink log, Listener listener,
          Observer observer);
  /// No listener, observer or log is called afterwards. It does not wait for a plug-in that
  /// hangs, whose thread keeps running.
  ~Checker();
  Checker(const Checker&) = delete;
  Checker& operator=(const Checker&) = delete;

  /// Replaces the period, the timeout and the built-in plug-ins, and has every plug-in asked again.
  /// Does not wait for the answers.
  void reconfigure(const Settings& settings);
  /// Replaces the throttles and release hooks of the previous call with those of `deployed`. A
  /// throttle that is in both keeps running. Returns once the listener has heard the new verdict;
  /// until then the old one stands.
  void set_deployed(const Extensions& deployed);
  /// Returns one line for each plug-in that hangs, or that threw when it was last asked.
  std::vector<std::string> faults() const;
  /// Returns that plug-in's fault, such as `does not answer`, or an empty string.
  std::string fault_of(const std::string& name) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace covey::throttling
