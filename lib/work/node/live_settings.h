#pragma once

#include <map>
#include <optional>
#include <string>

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

  /// Throws `ConfigError`, and changes nothing, if a key cannot change or a value is wrong.
  Tuning change(const std::map<std::string, std::string>& changes, const process::Catalog& catalog);
  const std::map<std::string, std::string>& shown() const { return shown_; }

 private:
  void show(const config::Settings& keys);

  config::Variables written_;
  std::map<std::string, std::string> shown_;
};

}  // namespace covey::node
