#pragma once

#include <string>
#include <vector>

#include "config/key_report.h"
#include "config/properties.h"
#include "config/variables.h"

namespace covey::config {

struct Sources {
  std::vector<Property> properties;  ///< Later ones win.
  std::vector<Remark> remarks;
};

/// Reads each path, a file or a folder, and then `defines`. Within one path the order is:
///
/// 1. `sandbox.cfg`, then `tuningDefaults.properties`;
/// 2. the tuning utility's and JPPF's names for Covey's keys;
/// 3. the other keys, by the name of their file, which puts `_*_ext` files after the main one;
/// 4. `system_overrides.properties`, then `customer_overrides.properties`.
///
/// A folder's `sandbox.cfg` loses to earlier paths too. A template is left out if its generated
/// file is read, and so is a backup of one of Sterling's or JPPF's files. An included file is read
/// where it is included, and not again as part of its folder. Throws `ConfigError` with the file
/// and line, except that an include which leads nowhere becomes a wrong remark.
Sources read_sources(const std::vector<std::string>& paths, const Variables& defines);

}  // namespace covey::config
