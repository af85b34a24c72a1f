#pragma once

#include <functional>
#include <vector>

#include "consensus/log.h"
#include "consensus/log_file.h"
#include "stack/timer.h"

namespace covey::raft {

/// What a voter must never forget. A change shows at once, and goes to the disk in the background,
/// together with all others that are made until the disk is free.
class Storage {
 public:
  /// Loads the log, or starts an empty one. Blocks. Throws `Error` if the log must not be used.
  /// `failed` is called if a later write fails; nothing is written or confirmed after that.
  Storage(Environment& environment, std::shared_ptr<Disk> disk, const std::string& name,
          std::function<void(const std::string&)> failed);

  const Log& log() const { return log_; }
  const wire::VoterState& state() const { return state_; }
  LogId id() const { return state_.log(); }
  ClusterId cluster() const { return state_.cluster(); }
  std::string location() const { return location_; }

  wire::VoterState& change_state();
  void put(Index index, wire::Entry entry);
  void set_snapshot(std::shared_ptr<const Snapshot> snapshot);
  /// Runs `action` once all changes so far are durable, which may be at once.
  void after_sync(std::function<void()> action);

 private:
  using Actions = std::vector<std::function<void()>>;

  void take_over(LogContents&& contents);
  wire::LogUpdate update_from(Index first) const;
  wire::LogHead head() const;
  void note_change();
  void request_write();
  void write();
  void finish_write(const std::string& error);

  Environment& environment_;
  /// Shared with the job that writes, which may outlive this object.
  std::shared_ptr<LogFile> file_;
  const std::string location_;
  const std::string name_;
  const std::function<void(const std::string&)> failed_;
  Log log_;
  wire::VoterState state_;

  bool changed_ = false;
  bool rewrite_due_ = false;
  bool writing_ = false;
  Index first_unwritten_ = 0;
  Actions after_this_write_;
  Actions after_next_write_;
  bool length_due_ = false;
  Timer length_timer_{environment_, [this] {
                        length_due_ = true;
                        request_write();
                      }};
  Timer write_timer_{environment_, [this] { write(); }};
  std::uint64_t& syncs_ = environment_.counter("syncs");
};

}  // namespace covey::raft
