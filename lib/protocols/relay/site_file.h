#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "config/pattern.h"
#include "config/variables.h"

namespace covey::relay {

inline constexpr std::size_t max_sites = 64;
inline constexpr std::size_t max_site_name_bytes = 64;
inline constexpr std::size_t max_bridges = 16;  ///< Of one site.

/// What JGroups' `RelayConfiguration` says of one site.
struct SiteEntry {
  struct Bridge {
    std::string cluster;
    std::string stack;  ///< As written: a stack, a preset or a file.
  };
  struct Forward {
    std::string to;  ///< A site, or a regular expression for several.
    config::Pattern pattern;
    std::string gateway;
  };

  std::vector<Bridge> bridges;
  std::vector<Forward> forwards;
  std::vector<std::string> all_sites;

  /// Whether a forward sends what is for `site` through `gateway`.
  bool prefers(const std::string& site, const std::string& gateway) const;
};

/// `source` names the text in messages.
/// Throws `ConfigError` with the position and the cause.
SiteEntry read_site_entry(std::string_view xml, const std::string& source, const std::string& site,
                          const config::Variables& variables);

}  // namespace covey::relay
