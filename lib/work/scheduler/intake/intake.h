#pragma once

#include <memory>
#include <string>
#include <vector>

#include "scheduler/intake/folder.h"
#include "scheduler/intake/records.h"
#include "scheduler/intake/starter.h"
#include "scheduler/intake/trouble.h"

namespace covey::intake {

/// One intake on one node. It works in rounds: look at the folder, open a batch or find one that
/// has been left, store its files, and move them. A round that fails leaves all to a later one.
class Intake {
 public:
  Intake(Plan plan, std::shared_ptr<Files> files, const StoreIdentities& identities,
         Starter& starter, runtime::Host& host);

  /// Begins a round if one is due. A paused intake only looks, and finishes what is open.
  void advance(bool paused);
  /// Whether a round is under way. It must not be destroyed then.
  bool busy() const { return busy_; }
  /// Whether its round waits for a call to the file system that has taken too long.
  bool hung() const;

  const Plan& plan() const { return plan_; }
  Report::Intake report() const;
  void add_warnings(std::vector<std::string>& warnings) const;

 private:
  using SharedBatch = std::shared_ptr<Batch>;

  /// Runs `work` on a worker, and then `next` with its result. If it throws, the round ends.
  template <typename Work, typename Next>
  void with_folder(Work work, Next next);
  void end_round(const std::string& error, Duration pause);
  void look();
  void tidy();
  void take(bool takes_files);
  void consider(const std::string& token);
  void resume(const SharedBatch& batch);
  void store(const SharedBatch& batch, const process::ProcessDefinition& version);
  void close(const SharedBatch& batch);
  std::string new_token();

  const Plan plan_;
  const std::shared_ptr<Folder> folder_;
  Starter& starter_;
  runtime::Host& host_;
  Trouble trouble_;
  Trouble rejection_;
  Trouble untidy_;
  Folder::Survey survey_;
  std::string process_fault_;  ///< As of the last time that a version was chosen.

  bool paused_ = false;
  bool busy_ = false;
  std::optional<TimePoint> call_began_;
  TimePoint next_round_;
  TimePoint next_scan_;
  TimePoint scan_ended_;
  TimePoint next_choice_;
  TimePoint next_tidying_;
  TimePoint rejected_at_;
  std::string seen_batch_;  ///< The token of the last open batch that this has seen.
  TimePoint seen_since_;
  std::string own_batch_;  ///< The last one that this has worked on.
};

}  // namespace covey::intake
