#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "config/variables.h"
#include "config/xml_file.h"

namespace covey::config {

/// Fills variables as WildFly does. A name is looked for in the file's system properties, then as
/// in any stack, and then in the environment as `JBOSS_BIND_ADDRESS` for `jboss.bind.address`.
class WildFlyExpressions {
 public:
  explicit WildFlyExpressions(const Variables& variables) : variables_(variables) {}

  /// Takes the `<system-properties>` inside `parent`. They replace earlier ones of the same name.
  void define(const XmlElement& parent);
  /// Throws `ConfigError` as `expand_variables` does, and for a value that is kept encrypted.
  Expansion expand(std::string_view text);

  /// Every name that was looked for outside the file.
  const std::set<std::string>& asked() const { return asked_; }
  /// The variables that lost to a system property of the file.
  const std::set<std::string>& overridden() const { return overridden_; }

 private:
  std::optional<std::string> find(const std::string& name);
  std::string fill_property(const std::string& name);

  const Variables& variables_;
  Variables written_;
  Variables filled_;
  std::size_t filled_bytes_ = 0;
  std::set<std::string> under_way_;
  std::set<std::string> asked_;
  std::set<std::string> overridden_;
};

}  // namespace covey::config
