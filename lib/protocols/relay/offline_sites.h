#pragma once

#include <map>
#include <string>
#include <vector>

#include "protocols/relay/packet.h"

namespace covey::relay {

/// Which sites this site has taken offline. Every member has a copy, so the setting outlives any
/// master. Of two copies, the later change of a site counts, and offline wins a tie.
class OfflineSites {
 public:
  void set(const std::string& site, bool offline);
  /// Returns whether the label had a later change.
  bool merge(const Label& label);
  bool has_later_than(const Label& label) const;
  void write(Label& label) const;

  bool contains(const std::string& site) const;
  std::vector<std::string> list() const;

 private:
  /// For each site, twice the number of its changes, and one more if it is offline.
  std::map<std::string, std::uint64_t> states_;
};

/// The sites that a master's ROUTES say are offline.
std::vector<std::string> offline_in(const Label& routes);

}  // namespace covey::relay
