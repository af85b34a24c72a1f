#pragma once

#include <map>
#include <set>
#include <string>

#include "config/variables.h"

namespace covey::config {

/// Fills the variables in the values of keys. A variable is another key, which is filled first, or
/// else comes from the environment. Not thread-safe.
class KeyExpander {
 public:
  explicit KeyExpander(Variables written = {}) : written_(std::move(written)) {}

  /// Throws `ConfigError` if a variable is unset, if keys name each other in a circle, or if
  /// nothing is left of the value although it gives no empty default.
  std::string value(const std::string& key);
  /// The same for text that belongs to `key`, which therefore names the environment's variable.
  std::string fill(const std::string& key, const std::string& text);
  /// The names of the environment's variables that stand behind `name`, a key or such a variable.
  std::set<std::string> environment_behind(const std::string& name) const;
  /// The files that have been read for a `${file:PATH}`.
  const std::set<std::string>& files() const { return files_; }

 private:
  std::string key_named(const std::string& variable) const;

  Variables written_;
  Variables filled_;
  std::set<std::string> under_way_;
  std::set<std::string> files_;
};

}  // namespace covey::config
