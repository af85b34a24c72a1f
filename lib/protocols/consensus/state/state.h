#pragma once

#include <memory>

#include "consensus/state/key_values.h"
#include "consensus/state/lock_table.h"
#include "consensus/state/sessions.h"
#include "covey/state_machine.h"

namespace covey::raft {

/// What the log's entries add up to. It is the same at every replica that has applied as many. One
/// thread at a time may use it. An exception means that it can no longer be trusted.
class State {
 public:
  /// `machine` is the application's, and may be null.
  explicit State(std::shared_ptr<StateMachine> machine);

  Index applied() const { return info_.index(); }
  std::uint64_t revision() const { return applied() + info_.voters().revision_offset(); }
  const std::string& machine_name() const { return machine_name_; }
  const LockTable& locks() const { return locks_; }

  /// Applies the next entry, and returns what to tell the client, if anything. The claims that get
  /// a lock by it are added to `granted`.
  std::optional<wire::Outcome> apply(const wire::Entry& entry, std::vector<wire::Claim>& granted);
  wire::Outcome read(const wire::Operation& operation) const;

  Snapshot save() const;
  void restore(const Snapshot& snapshot);

 private:
  wire::Outcome write(const wire::Operation& operation, std::vector<wire::Claim>& granted);
  /// Throws unless the application's machine has that name.
  void use_machine(const std::string& name);

  const std::shared_ptr<StateMachine> machine_;
  const std::string machine_name_;
  bool machine_used_ = false;
  wire::SnapshotInfo info_;
  KeyValues values_;
  LockTable locks_;
  Sessions sessions_;
};

}  // namespace covey::raft
