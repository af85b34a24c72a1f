#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "stack/frame.h"
#include "stack/resolve.h"

// Gathers facts about a group, with the group's own stack. Nothing here judges them.
namespace covey::tool::doctor {

/// A channel to look into.
struct Target {
  ResolvedStack stack;
  std::string cluster;
  Duration wait{};                        ///< How long to search by the stack's own discovery.
  Duration patience{};                    ///< How long an answer or a connection may take.
  std::map<Endpoint, std::string> peers;  ///< Also asked, with their names if known.
};

/// A member that sent a frame with the cluster's name.
struct Peer {
  Endpoint endpoint;
  MemberId coordinator{};  ///< Zero unless it has told, and is in a view.
  std::size_t view_size = 0;
  bool understood = false;                 ///< One of its frames got past ENCRYPT and AUTH.
  std::optional<std::string> wire_layers;  ///< If it has told.
  std::string missing_layer;               ///< One that its frames need, and this stack lacks.
  bool heard_multicast = false;
  bool answered_search = false;
  bool answered = false;  ///< The search, or a question sent straight to it.
  bool answered_large = false;
};

struct Survey {
  WireInfo wire;
  std::map<MemberId, Peer> peers;
  std::set<Endpoint> asked;
  std::map<FrameFault, std::set<Endpoint>> strangers;
  std::set<std::string> mismatches;   ///< Signs of members on another transport.
  bool foreign_beacons = false;       ///< MPING heard another cluster.
  std::vector<std::string> warnings;  ///< From the layers.
  std::string obstacle;               ///< What keeps a member from founding a group.
};

/// Runs the layers up to discovery, so it joins nothing. Throws if they cannot start.
Survey take_survey(const Target& target);

/// Joins the group, leaves again, and gives the other members. Throws `Error` if it is refused.
std::vector<Member> visit_group(const Target& target, const Survey& survey);

/// Connects to each place by TCP and hangs up. Gives an `errno` value for each; 0 if it worked.
std::map<Endpoint, int> knock(const Endpoint& from, const std::set<Endpoint>& places,
                              Duration patience);

}  // namespace covey::tool::doctor
