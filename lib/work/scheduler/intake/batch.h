#pragma once

#include <string>
#include <vector>

#include "covey/bytes.h"
#include "scheduler/intake/settings.h"

namespace covey::intake {

/// Files that are stored and moved together. Its list is written to their folder before any is
/// stored, so that whoever finishes it gives each file the same instance key.
struct Batch {
  struct Entry {
    std::string name;
    std::int64_t size = 0;
    std::int64_t modified = 0;
    std::string digest;  ///< Of the content, unless the file is rejected.
    std::string reason;  ///< Why it is rejected, or empty.

    // These two are not in the list.
    bool present = false;  ///< This node has found the file in the folder, as it is listed.
    Bytes document;        ///< Set if it is present and not rejected, until it has been stored.
  };

  std::string token;  ///< Random, and not in the list.
  std::string intake;
  IntakeRule rule;
  std::vector<Entry> entries;
};

}  // namespace covey::intake
