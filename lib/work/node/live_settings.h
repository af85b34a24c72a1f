#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/settings.h"
#include "process/definition.h"
#include "scheduler/settings.h"
#include "throttling/settings.h"

namespace covey::node {

/// A running node's keys, with the changes that its operators have made. Not thread-safe.
class LiveSettings {
 public:
  struct Tuning {
    scheduler::Settings scheduler;
    std::optional<throttling::Settings> throttling;  ///< If any of its keys was changed.
  };

  /// `keys` have all been read.
  explicit LiveSettings(const config::Settings& keys);

  /// Tells by its name alone whether `change` may take the key.
  static bool can_change(const std::string& key);
  /// Throws `ConfigError`, and changes nothing, if a key cannot change or a value is wrong.
  Tuning change(const std::map<std::string, std::string>& changes, const process::Catalog& catalog);
  /// Takes the `process.*` and `step.*` keys of the files as they now are. Returns the other keys
  /// that differ from those that the node started with. Throws `ConfigError`, and changes nothing,
  /// if a process of `catalog` could not run under the settings in force.
  std::vector<std::string> reload(const config::Settings& keys, const process::Catalog& catalog);
  const std::map<std::string, std::string>& shown() const { return shown_; }

 private:
  void show(const config::Settings& keys);

  const config::Variables at_start_;
  config::Variables written_;
  std::map<std::string, std::string> shown_;
};

}  // namespace covey::node
