#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "store/instance.h"

// What the store keeps of process definitions. The process module gives the blobs their meaning.
namespace covey::store {

inline constexpr std::int64_t no_longer_deployed = -1;

struct Version {
  VersionId id = 0;
  std::string process;
  std::string graph;  ///< Never changes.
  std::string steps;  ///< Replaced by each declaration in which it is not empty.

  // All set by the store.
  std::int64_t number = 0;    ///< From 1 for each process, in the order of first declaration.
  std::int64_t revision = 0;  ///< Rises over all processes whenever a version is written.
  WallTime created = 0;
  std::string author;  ///< The node that declared it first.
  /// Positive while it is the deployed version: the process's highest number when it was deployed.
  /// It is `no_longer_deployed` once another has taken its place.
  std::int64_t deployed = 0;
};

struct VersionFilter {
  std::optional<std::string> process;
  std::int64_t after_revision = 0;
  /// These match whatever their revision. A memory store asks its peers for those that it lacks.
  std::vector<VersionId> wanted;
};

/// A version that a node's settings give.
struct Declaration {
  std::string node;
  VersionId version = 0;
};

}  // namespace covey::store
