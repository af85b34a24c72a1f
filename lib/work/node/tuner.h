#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "node/event_loop.h"
#include "node/live_settings.h"
#include "throttling/checker.h"

namespace covey::node {

/// Holds the settings in force, and passes changes on to the scheduler and the throttles.
/// Thread-safe.
class Tuner {
 public:
  /// `keys` have all been read, and `throttling` came from them.
  Tuner(const config::Settings& keys, throttling::Settings throttling, EventLoop& loop,
        const LogSink& log)
      : loop_(loop),
        log_(log),
        live_(keys),
        throttling_(std::move(throttling)),
        shown_(live_.shown()) {}

  /// Returns once the scheduler has been sent the throttles' first verdict. Does nothing after
  /// `stop_throttles`.
  void start_throttles(const Extensions& extensions);
  /// See `Checker::set_deployed`. Call it only after `start_throttles` and before `stop_throttles`.
  void set_deployed(const Extensions& deployed);
  void stop_throttles();
  NodeSnapshot snapshot() const;
  /// Returns one line for each throttle that hangs or throws.
  std::vector<std::string> faults() const;
  /// See `Checker::fault_of`.
  std::string fault_of(const std::string& throttle) const;

  std::map<std::string, std::string> shown() const;
  /// Those of them that `change` takes.
  std::map<std::string, std::string> changeable() const;
  /// Applies an operator's changes. Throws `ConfigError`, and applies none, if one is wrong.
  void change(const std::map<std::string, std::string>& changes);
  /// Gives the scheduler the processes that were read from `keys`. Returns and throws what
  /// `LiveSettings::reload` does.
  std::vector<std::string> reload(const config::Settings& keys, process::Catalog catalog);

 private:
  void show_settings();

  EventLoop& loop_;
  const LogSink& log_;
  mutable std::mutex mutex_;
  LiveSettings live_;
  throttling::Settings throttling_;
  bool stopped_ = false;
  /// The throttles read the settings while others hold `mutex_` and wait for them.
  mutable std::mutex shown_mutex_;
  std::map<std::string, std::string> shown_;
  std::optional<throttling::Checker> checker_;
};

}  // namespace covey::node
