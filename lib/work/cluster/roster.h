#pragma once

#include <set>
#include <string>
#include <vector>

#include "covey/view.h"

namespace covey::cluster {

/// These are the keys of a node's member metadata. The first two have empty values on the
/// distribution channel and behind a tunnel. A member that lacks the first key is not a node,
/// and is ignored.
inline constexpr const char* distribution_host_key = "distribution.host";
inline constexpr const char* distribution_port_key = "distribution.port";
/// The name under which the node holds its lease, which is new at each start.
inline constexpr const char* holder_key = "holder";

/// A view, by node name.
struct Members {
  std::vector<std::string> names;  ///< Oldest first, this node included. The first coordinates.
  /// The nodes that have left since the last view. A node that has restarted is also in `names`.
  std::vector<std::string> departed;
};

bool is_node(const Member& member);

/// Tells this node's peers from the other members of its groups, such as nodes on a copy of its
/// store. A peer has been seen to renew a lease in the store. Not thread-safe.
class Roster {
 public:
  /// Without a shared store there are no leases to go by, and every node of this release is a peer.
  Roster(std::string own_holder, bool shared_store);

  /// Sets the holders that renew their leases now, and returns whether any is new. An earlier
  /// holder stays a peer while it is in one of `views`, since a draining node still reports
  /// its last jobs.
  bool admit(const std::vector<std::string>& holders, const std::vector<const View*>& views);

  bool is_peer(const Member& member) const;
  /// Returns the peer with this name, or null. If two have it, the node has restarted and the
  /// younger member is returned.
  const Member* find(const View& view, const std::string& name) const;
  /// Returns the names of the peers and this node, oldest first.
  std::vector<std::string> names(const View& view) const;

 private:
  std::string own_holder_;
  bool shared_store_;
  std::set<std::string, std::less<>> admitted_;
};

}  // namespace covey::cluster
