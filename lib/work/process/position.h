#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "store/instance.h"

namespace covey::process {

/// A node of a graph. `within` is the version of an inline sub-process, or zero for the instance's.
struct Place {
  store::VersionId within = 0;
  int step = 0;
};

/// How the reason begins of a wait for the surroundings, such as a database that is away.
inline constexpr std::string_view postponement = "will try again: ";

/// What an operation waits for before its service is called again. It holds no thread meanwhile.
struct Wait {
  int stage = 0;              ///< The service's own number. Zero while the operation has not begun.
  store::WallTime until = 0;  ///< Zero for no time.
  std::string key;            ///< If set, a signal with this key ends the wait.
  bool asks = false;          ///< The store's answer to the last change is still to be read.
  std::string answer;
  std::string reason;  ///< For people, such as `waits for its child pay`.

  bool holds() const { return until != 0 || !key.empty(); }
};

/// Where an instance, or one of its parallel branches, is. The store keeps it as an opaque value.
struct Position {
  int step = 0;           ///< The graph's node that runs next, is running, or has failed.
  int failures = 0;       ///< How often that step has failed.
  bool in_fault = false;  ///< It has failed for good, and its on-fault step is next.
  /// Set for an instance from store version 1: the steps in its history, and whether the last
  /// failed.
  std::vector<std::string> ran;
  bool last_failed = false;

  store::VersionId within = 0;
  std::vector<Place> callers;  ///< The operations that began the inline sub-processes it is in.
  Wait wait;
  std::vector<Position> branches;  ///< While `step` is an `all` that has begun.
  int turn = 0;                    ///< The branch that goes first.
  bool ended = false;              ///< It is a branch that waits for the others.
  /// For a branch that a fault has ended: the code, and the participant that raised it.
  std::string fault;
  std::string faulted;
  std::uint64_t visit = 0;  ///< Differs each time that a loop comes to an operation.
  int idle = 0;             ///< Counts the instance's activities since it last made progress.
  /// The instance has taken a file or a message that exists nowhere else, so a restart would lose
  /// it.
  bool has_only_copy = false;
};

std::string encode(const Position& position);
/// Bytes that cannot be read give a step that no graph has.
Position decode_position(const std::string& bytes);

/// The branch whose step decides where the instance runs next, and that is shown as its place.
const Position& leading_branch(const Position& position);
/// That branch's node in the instance's own graph, or the one there that led to its inline process.
int own_step(const Position& position);
/// The versions of the inline sub-processes that it is in.
std::vector<store::VersionId> inline_versions(const Position& position);

}  // namespace covey::process
