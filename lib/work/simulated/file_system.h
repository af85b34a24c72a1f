#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "scheduler/intake/files.h"
#include "simulated/timeline.h"

namespace covey::sim {

/// A file system in memory, for intakes. Each call is atomic and at once on the disk.
class FileSystem {
 public:
  using Path = intake::Path;
  /// Is called before each call with its name and its first path, and may throw.
  using Hook = std::function<void(const char* call, const Path&)>;

  explicit FileSystem(Timeline& time);

  std::shared_ptr<intake::Files> client(Hook hook);

  // What senders and operators do.
  void make_folder(const Path& path);
  /// Makes a new file, which replaces any of this name.
  void put(const Path& path, std::string content,
           intake::FileInfo::Kind kind = intake::FileInfo::Kind::regular);
  void append(const Path& path, const std::string& more);
  intake::Files::Move move(const Path& from, const Path& to);
  /// Returns the content of all but folders, at any depth, by the path within the folder.
  std::map<std::string, std::string> files_under(const Path& folder) const;

 private:
  class Client;
  struct Entry {
    intake::FileInfo info;
    std::string content;
  };
  using Entries = std::map<std::string, Entry>;

  /// The range of all that is in the folder, at any depth.
  std::pair<Entries::const_iterator, Entries::const_iterator> under(const Path& folder) const;
  std::int64_t now() const { return time_.now().time_since_epoch() / std::chrono::nanoseconds(1); }

  Timeline& time_;
  Entries entries_;
  std::uint64_t inodes_ = 0;
};

}  // namespace covey::sim
