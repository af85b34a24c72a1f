#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "covey/attributes.h"

namespace covey::raft {

/// RAFT's attributes, as they apply to one member.
struct Settings {
  /// Throws `ConfigError` for values that do not fit together.
  Settings(const Attributes& attributes, const std::string& member_name);
  static std::vector<Attribute> table();

  /// Whether `members` names this member. Otherwise it is only a client.
  bool keeps_log() const;
  /// How much of the log is sent or applied in one go, though a single entry may exceed it. It is
  /// small beside the log, so that a follower which keeps up never needs a snapshot.
  std::size_t window_bytes() const { return std::min(std::size_t{1} << 20, max_log_bytes / 4); }

  std::vector<std::string> members;  ///< Sorted.
  std::string name;
  std::string folder;  ///< Empty if the stack has no `log_dir`.
  std::size_t max_log_bytes;
  Duration heartbeat;
  Duration election_min;
  Duration election_max;
};

/// Says why a voter cannot have this name. Empty if it can.
std::string fault_in_voter_name(const std::string& name);

}  // namespace covey::raft
