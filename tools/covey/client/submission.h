#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "client/node_client.h"
#include "covey/clock.h"

namespace covey::tool {

/// A file that is submitted to a process, and what has become of it so far.
struct SubmittedFile {
  std::string path;  ///< `-` is standard input.
  std::string key;
  std::int64_t id = 0;  ///< Zero until it is stored.
  bool duplicate = false;
  std::string purged_as;  ///< For a duplicate of an instance that has been purged: how it ended.
  std::string warning;    ///< The node's, such as that a step is pinned to no running node.
  /// Whether the node refused it, because its key is known with other content.
  bool refused = false;
  /// If it was refused, the id of an instance that has its key.
  std::int64_t key_owner = 0;

  // The following are set once its instance has ended.
  std::string state;
  std::string node;
  std::string error;
  std::int64_t result_bytes = 0;
};

struct SubmitOptions {
  std::int64_t patience_milliseconds = 30'000;
  bool run_if_changed = false;
  Query parameters;  ///< Further ones, for every file.
};

/// Stores one instance for each file that is not `refused`, in order; small files travel many to a
/// request. One that cannot be read or is too large is an error before any is sent. After an error,
/// the ids tell which were stored.
void submit_files(const NodeClient& node, const std::string& process,
                  std::vector<SubmittedFile>& files, const SubmitOptions& options = {});

/// Waits until all the files' instances have ended, or until `go_on`, which is told how many have,
/// returns false. It keeps waiting while the node restarts, and throws if the node stays away.
void await_files(const NodeClient& node, const std::vector<SubmittedFile*>& files,
                 const std::function<bool(std::size_t ended)>& go_on);

/// Reads a file, or for `-` standard input. Throws `ConfigError` if it cannot, or past the limit.
std::string read_document(const std::string& path, std::size_t limit);

/// Makes a label of the path: its end, as UTF-8 that is short enough for the store.
std::string label_of(const std::string& path);

}  // namespace covey::tool
