#pragma once

#include <map>
#include <mutex>

#include "member/events.h"
#include "member/sidecar_command.h"
#include "stop_signal.h"

namespace covey::tool {

std::string error_line(const SidecarCommand::Json& id, std::uint64_t line, std::string_view status,
                       std::string_view text);

/// The commands whose results come later, in callbacks. A closed channel runs no more of those, so
/// what is left then has to be reported from here. Thread-safe.
class OpenCommands {
 public:
  /// Runs `begin`. Unless that fails, the command stays open.
  Status open(const SidecarCommand& command, const std::function<Status()>& begin);
  /// Returns false if the command has had its result.
  bool end(std::uint64_t line);
  void fail_all();

 private:
  std::mutex mutex_;
  std::map<std::uint64_t, SidecarCommand::Json> ids_by_line_;
};

/// What each `op` of a sidecar does.
class SidecarOperations {
 public:
  SidecarOperations(Channel& channel, EventLines& lines, OpenCommands& open, StopSignal& stop)
      : channel_(channel), lines_(lines), open_(open), stop_(stop) {}

  /// Prints the result, or has it printed later. Throws `Error` if the command is wrong.
  void perform(SidecarCommand& command);
  bool has_left() const { return left_; }

 private:
  // Each takes its fields, and acts only once `finish` has accepted the rest.
  void send(SidecarCommand& command);
  void request(SidecarCommand& command);
  void request_group(SidecarCommand& command);
  void reply(SidecarCommand& command);
  void leadership(SidecarCommand& command);
  void resign(SidecarCommand& command);
  void set_eligible(SidecarCommand& command);
  void set_metadata(SidecarCommand& command);
  void switch_site(SidecarCommand& command);
  void push_state(SidecarCommand& command);
  void leave(SidecarCommand& command);

  /// Repeats a call that never waits, for as long as there is no room.
  Status when_there_is_room(Duration timeout,
                            const std::function<Status(Duration left)>& call) const;

  Channel& channel_;
  EventLines& lines_;  ///< For callbacks only.
  OpenCommands& open_;
  StopSignal& stop_;
  bool left_ = false;
};

}  // namespace covey::tool
