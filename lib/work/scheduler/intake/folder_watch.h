#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/intake/files.h"
#include "scheduler/intake/settings.h"

namespace covey::intake {

/// An intake as one node runs it: with its own paths, and the rule that is in force.
struct Plan : IntakeSettings {
  std::string id;
  std::map<std::string, IntakeRule> rivals;  ///< The other intakes on the same folder, by id.

  bool operator==(const Plan&) const = default;
};

/// Finds a folder's complete files. A file is complete once two scans that are `settle` apart have
/// seen it unchanged, so the clocks of the node and of the file server need not agree.
class FolderWatch {
 public:
  /// It tracks this many files, the earliest. The others are counted, and wait for a later scan.
  static constexpr std::size_t most_files = 100'000;

  struct File {
    std::string name;
    FileInfo info;
    std::optional<TimePoint> since;  ///< The end of the scan that first saw it like this.
  };
  struct Census {
    std::uint64_t inode = 0;  ///< The folder's.
    std::int64_t pending = 0;
    std::int64_t ignored = 0;
    std::string dispute;  ///< Names a file that is left alone because a rival matches it too.
  };

  FolderWatch(Files& files, const Plan& plan) : files_(files), plan_(plan) {}

  /// `now` is a time before this scan, and `last_ended` one after the previous scan.
  void scan(TimePoint now, TimePoint last_ended);
  /// The next complete file in order of arrival and then of name, or null.
  const File* next() const { return next_ < complete_.size() ? &complete_[next_] : nullptr; }
  /// Passes on to the file after `next`.
  void pop();
  /// Offers no more files until the next scan.
  void hold() { next_ = complete_.size(); }
  const Census& census() const { return census_; }

 private:
  std::vector<File> list(Census& census);
  bool is_wanted(const std::string& name, Census& census) const;
  void refuse_own_file(const std::string& name, const FileInfo& info) const;

  Files& files_;
  const Plan& plan_;
  std::vector<File> known_;  ///< By name.
  std::vector<File> complete_;
  std::size_t next_ = 0;
  Census census_;
};

}  // namespace covey::intake
