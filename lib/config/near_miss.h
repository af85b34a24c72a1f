#pragma once

#include <string>
#include <vector>

namespace covey::config {

/// The key that an unknown one is probably a slip for.
struct NearMiss {
  std::string meant;  ///< Empty if there is none.
  /// The slip must be refused. Otherwise the key may well be another product's: Sterling's files
  /// hold hundreds that resemble the ones which Covey takes over.
  bool refused = false;
};

NearMiss find_near_miss(const std::string& key, const std::vector<std::string>& known);

}  // namespace covey::config
