#pragma once

#include <string>
#include <vector>

namespace covey::process {

/// Where an instance is in its version. The store keeps it as an opaque value.
struct Position {
  int step = 0;           ///< The graph's node that runs next, is running, or has failed.
  int failures = 0;       ///< How often that step has failed.
  bool in_fault = false;  ///< It has failed for good, and its on-fault step is next.
  /// Set for an instance from store version 1: the steps in its history, and whether the last
  /// failed.
  std::vector<std::string> ran;
  bool last_failed = false;
};

std::string encode(const Position& position);
/// Bytes that cannot be read give a step that no graph has.
Position decode_position(const std::string& bytes);

}  // namespace covey::process
