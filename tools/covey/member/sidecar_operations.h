#pragma once

#include "member/events.h"
#include "member/sidecar_command.h"
#include "stop_signal.h"

namespace covey::tool {

std::string error_line(const SidecarCommand::Json& id, std::uint64_t line, std::string_view status,
                       std::string_view text);

/// What each `op` of a sidecar does.
class SidecarOperations {
 public:
  SidecarOperations(Channel& channel, EventLines& lines, StopSignal& stop)
      : channel_(channel), lines_(lines), stop_(stop) {}

  /// Prints the result, or has it printed later. Throws `Error` if the command is wrong.
  void perform(SidecarCommand& command);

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
  StopSignal& stop_;
};

}  // namespace covey::tool
