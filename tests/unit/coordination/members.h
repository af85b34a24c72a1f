#pragma once

#include <filesystem>

#include "../channel/peers.h"
#include "covey/coordination.h"

namespace covey::test {

/// A temporary folder for logs.
class LogFolder {
 public:
  LogFolder() { REQUIRE(mkdtemp(path_.data()) != nullptr); }
  ~LogFolder() { std::filesystem::remove_all(path_); }

  /// The layer, for the voters m1 and so on.
  std::string layer(const std::string& members, const std::string& attributes = {}) const {
    return ":RAFT(members=" + members + ";log_dir=" + path_ + ";election_min_interval=2s;" +
           attributes + ")";
  }

 private:
  std::string path_ = (std::filesystem::temp_directory_path() / "covey-raft-XXXXXX").string();
};

inline std::optional<CoordinationError::Kind> kind_thrown_by(const std::function<void()>& work) {
  try {
    work();
    return {};
  } catch (const CoordinationError& error) {
    return error.kind();
  }
}

}  // namespace covey::test
