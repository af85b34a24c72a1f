#pragma once

#include <string>

namespace covey::process {

/// Where an instance is in its version. The store keeps it as an opaque value.
struct Position {
  int step = 0;           ///< The graph's node that runs next, is running, or has failed.
  int failures = 0;       ///< How often that step has failed.
  bool in_fault = false;  ///< It has failed for good, and its on-fault step is next.
  /// Set for an instance from store version 1: the last step in its history.
  std::string last_step;
  bool last_step_succeeded = false;
};

std::string encode(const Position& position);
/// Bytes that cannot be read give a step that no graph has.
Position decode_position(const std::string& bytes);

}  // namespace covey::process
