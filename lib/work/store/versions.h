#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "store/instance.h"

// What the store keeps of process definitions. The process module gives the blobs their meaning.
namespace covey::store {

struct Version {
  VersionId id = 0;
  std::string process;
  std::string graph;  ///< Never changes.
  std::string steps;  ///< Replaced by each node that declares this version with other bytes.

  // All set by the store.
  std::int64_t number = 0;    ///< From 1 for each process, in the order of first declaration.
  std::int64_t revision = 0;  ///< Rises over all processes whenever a version is written.
  WallTime created = 0;
  std::string author;  ///< The node that declared it first.
};

struct VersionFilter {
  std::optional<std::string> process;
  std::int64_t after_revision = 0;
  /// A memory store first asks its peers for those of these that it lacks.
  std::vector<VersionId> wanted;
};

/// A version that a node's settings give.
struct Declaration {
  std::string node;
  VersionId version = 0;
};

}  // namespace covey::store
