#pragma once

#include <string>

#include "scheduler/intake/files.h"
#include "scheduler/intake/settings.h"

namespace covey::intake {

/// The folders for files that are done or rejected. No file in them is ever replaced: if a name is
/// taken, `.TAG` is added to it.
class Destinations {
 public:
  Destinations(Files& files, const IntakeSettings& settings) : files_(files), settings_(settings) {}

  /// Creates the folder for the files of this day, and returns it.
  Path prepare_done(store::WallTime now);
  void put_done(const Path& file, const Path& day, const std::string& name, const std::string& tag);
  /// Writes the reason beside the file. Returns the file's new path, or an empty one if another
  /// node has moved it.
  Path put_rejected(const Path& file, const std::string& name, const std::string& tag,
                    const std::string& reason);
  /// Deletes some of the done files that are older than `keepDone`. Returns whether more are left.
  bool purge(store::WallTime now);

 private:
  void make_root(const Path& root);
  Path reject_into(const Path& root, const Path& file, const std::string& name,
                   const std::string& tag, const std::string& reason);
  bool purge_day(const Path& day);

  Files& files_;
  const IntakeSettings& settings_;
};

}  // namespace covey::intake
