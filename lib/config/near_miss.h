#pragma once

#include <string>
#include <vector>

namespace covey::config {

/// The known key of which an unknown key is probably a misspelling.
struct NearMiss {
  std::string meant;  ///< Empty if there is none.
  /// Whether the misspelling is an error. If not, the key may well be another product's: Sterling's
  /// files hold hundreds that resemble the ones which Covey takes over.
  bool refused = false;
  bool vital = false;  ///< Whether it is an error even in a file that is known to be Sterling's.
};

/// Whether the key begins with a word that Covey's own keys begin with, such as `store`.
bool is_own_key(const std::string& key);
/// Whether a misspelling of this key is dangerous. Without such a key, a node runs unprotected, on
/// another store or in another cluster.
bool is_vital_key(const std::string& key);

NearMiss find_near_miss(const std::string& key, const std::vector<std::string>& known);

}  // namespace covey::config
