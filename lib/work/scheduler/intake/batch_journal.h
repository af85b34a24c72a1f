#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scheduler/intake/batch.h"
#include "scheduler/intake/files.h"

namespace covey::intake {

/// Keeps a folder's open batch, of which there is at most one, in `.covey/batch/TOKEN`.
///
/// Nodes take no lock. A batch is opened by a rename that only one of them can win, and any node
/// may finish it. Every later call names the token in its path, so the calls of a node that was
/// frozen meanwhile find nothing.
class BatchJournal {
 public:
  /// A file of the batch that has left the watched folder.
  struct Staged {
    std::size_t index = 0;
    Path path;
  };

  /// Lists are sealed with `secret`, since whoever may drop files could write one too.
  BatchJournal(Files& files, const Path& folder, std::string secret)
      : files_(files), folder_(folder), root_(folder / ".covey"), secret_(std::move(secret)) {}

  /// Returns the token of the open batch, or an empty text.
  std::string current();
  /// Returns false if another batch is open. Otherwise the list is on the disk.
  bool open(const Batch& batch);
  /// Returns the batch's list, or nothing if it has been closed. Throws `Error` for a wrong seal.
  std::optional<Batch> read(const std::string& token);

  /// Whether files may still be staged.
  bool is_staging(const std::string& token);
  /// Moves the entry's file into the batch's folder, where nobody replaces it. No other call may
  /// have had the same `attempt` and `index`.
  void stage(const Batch& batch, std::size_t index, const std::string& attempt);
  /// From now on, a file in the watched folder is new work even if the list has its like.
  void end_staging(const std::string& token);
  std::vector<Staged> staged(const std::string& token);
  /// Call it once no file is staged.
  void close(const std::string& token);

  /// Removes what nodes that were killed in `open` left before this time, in nanoseconds.
  void remove_drafts(std::int64_t before);

 private:
  Path staging(const std::string& token) const { return root_ / "batch" / token; }
  Path sorting(const std::string& token) const { return root_ / "batch" / (token + ".staged"); }
  std::string seal(const std::string& token, std::string_view list) const;
  void remove_draft(const Path& draft, const std::string& token);

  Files& files_;
  const Path folder_;
  const Path root_;
  const std::string secret_;
};

}  // namespace covey::intake
