#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/intake/batch_journal.h"
#include "scheduler/intake/destinations.h"
#include "scheduler/intake/folder_claim.h"
#include "scheduler/intake/folder_watch.h"

namespace covey::intake {

/// All of an intake's work on files. Its methods block and throw, so they run on a worker, one at a
/// time. It owns all that it uses, since a call on a hung mount may outlive the node.
class Folder {
 public:
  static constexpr std::size_t most_batch_files = 500;
  /// A larger file is a batch of its own.
  static constexpr std::int64_t most_batch_bytes = std::int64_t{32} << 20;

  struct Survey {
    FolderWatch::Census census;
    bool has_complete = false;
    std::string open_batch;  ///< Its token, if there is one.
    std::string fault;       ///< Why some file stays in the folder.
  };

  Folder(std::shared_ptr<Files> files, Plan plan, StoreIdentities identities);

  /// See `FolderWatch::scan`. Throws unless the folder is this store's; see `claim_folder`.
  void scan(TimePoint now, TimePoint last_ended);
  Survey survey();
  /// Reads up to `limit` complete files, and opens a batch with them. Returns nothing if there are
  /// none, or if another batch has been opened first.
  std::optional<Batch> open(const std::string& token, std::size_t limit, store::WallTime now);
  /// Returns the list of a batch that is still open.
  std::optional<Batch> find(const std::string& token) { return journal_.read(token); }
  /// Reads those of a listed batch's files that are still in the folder.
  void load(Batch& batch);
  /// Moves the files away, once all that are `present` have been stored. Returns a sentence for
  /// each that it has rejected. `attempt` is random.
  std::vector<std::string> close(const Batch& batch, const std::string& attempt,
                                 store::WallTime now);
  /// Deletes old files. Returns whether more are left.
  bool tidy(store::WallTime now);

 private:
  std::optional<Batch::Entry> read(const FolderWatch::File& file);
  std::string reason_against(const FolderWatch::File& file) const;
  /// Whether the file at `path` is the one that the entry lists. If so, `document` gets its
  /// content.
  bool holds(const Path& path, const Batch::Entry& entry, Bytes& document);
  /// Throws if a link makes the folder for rejected files the watched one.
  void check_rejects();
  void stage(const Batch& batch, const std::string& attempt);

  const std::shared_ptr<Files> files_;
  const Plan plan_;
  const StoreIdentities identities_;
  FolderWatch watch_;
  BatchJournal journal_;
  Destinations destinations_;
  bool claimed_ = false;  ///< As of the last scan.
  std::string fault_;
  bool fault_is_new_ = false;  ///< It has occurred since the last scan.
};

}  // namespace covey::intake
