#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/owned_descriptor.h"
#include "covey/coordination.h"

namespace covey::tool {

/// Runs a command for as long as a lock is held. A second process, the guard, starts the command
/// and is told when the lease ends. It kills the command, and all that the command has started, at
/// that time or as soon as this process is gone. So the command stops even if this process is
/// killed or frozen. If the guard dies, this process does the killing.
class GuardedCommand {
 public:
  /// Forks the guard, so the process must not have started any thread.
  explicit GuardedCommand(const std::vector<std::string>& arguments);
  /// Nothing of the command is left afterwards.
  ~GuardedCommand();

  /// Returns the command's exit status once it and all its descendants have ended, or none if they
  /// were killed because the lock was lost. When `stop` becomes readable, they get SIGTERM. SIGINT
  /// goes to the command from now on.
  std::optional<int> run(const Lock& lock, int stop);

 private:
  /// The children of a shell that this process has replaced. They are not the command's.
  const std::vector<pid_t> earlier_;
  OwnedDescriptor guard_;
};

}  // namespace covey::tool
