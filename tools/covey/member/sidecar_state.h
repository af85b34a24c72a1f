#pragma once

#include <condition_variable>
#include <mutex>

#include "member/events.h"
#include "member/sidecar_command.h"

namespace covey::tool {

/// Lets a sidecar's program keep the group's state: it is asked for each piece, and is told of each
/// piece that arrives.
class SidecarState {
 public:
  explicit SidecarState(EventLines& lines) : lines_(lines) {}

  /// Sets the callbacks.
  void configure(ChannelOptions& options);
  /// Takes a `state` command. Thread-safe, as is `close`.
  void give(SidecarCommand& command);
  /// No more pieces will come.
  void close();

 private:
  struct Piece {
    std::string data;
    bool more = false;
  };

  Piece ask(std::uint64_t index);
  /// At once, and after the lines of earlier callbacks.
  void tell(const SidecarCommand::Json& event);

  EventLines& lines_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t questions_ = 0;
  bool asking_ = false;
  std::optional<Piece> answer_;
  bool closed_ = false;
};

}  // namespace covey::tool
