#pragma once

#include <set>
#include <string>
#include <vector>

#include "covey/view.h"

namespace covey::cluster {

/// A node's metadata. The first two are empty on the distribution channel and behind a tunnel. A
/// member that lacks the first key is no node, and is ignored.
inline constexpr const char* distribution_host_key = "distribution.host";
inline constexpr const char* distribution_port_key = "distribution.port";
/// The name under which the node holds its lease, which is new at each start.
inline constexpr const char* holder_key = "holder";

/// A view, by node name.
struct Members {
  std::vector<std::string> names;  ///< Oldest first, this node included. The first coordinates.
  /// Gone since the last view. One that has restarted is both here and in `names`.
  std::vector<std::string> departed;
};

bool is_node(const Member& member);

/// Tells this node's peers from the other members of its groups, such as nodes on a copy of its
/// store. A peer has been seen to renew a lease in the store. Not thread-safe.
class Roster {
 public:
  /// Without a shared store there are no leases to go by, and every node of this release is a peer.
  Roster(std::string own_holder, bool shared_store);

  /// Takes those who renew their leases now, and returns whether any is new. An earlier one stays
  /// while it is in one of `views`, since a draining node still reports on its last jobs.
  bool admit(const std::vector<std::string>& holders, const std::vector<const View*>& views);

  bool is_peer(const Member& member) const;
  /// Of two peers with one name, the younger is the node and the older what is left of its last
  /// run.
  const Member* find(const View& view, const std::string& name) const;
  /// This node included, oldest first.
  std::vector<std::string> names(const View& view) const;

 private:
  std::string own_holder_;
  bool shared_store_;
  std::set<std::string, std::less<>> admitted_;
};

}  // namespace covey::cluster
