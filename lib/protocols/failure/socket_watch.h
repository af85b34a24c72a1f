#pragma once

#include <functional>
#include <memory>

#include "stack/stack_environment.h"
#include "stack/timer.h"

namespace covey {

/// Keeps a connection to one member's FD_SOCK port, and says when that port is lost.
class SocketWatch {
 public:
  /// What it means that the port is lost, in rising order of certainty that the member has died.
  enum class Evidence {
    none,           ///< A firewall may be in the way, or another process may hold the port.
    was_alive,      ///< It refused the first connection, just after the member was heard from.
    was_connected,  ///< The connection closed, and a new one was refused.
  };
  /// Neither of these callbacks may destroy the watch.
  struct Handlers {
    /// Sends the connection's token to the member through the stack, and is called repeatedly until
    /// `confirm` is. It is null for a member that does not support tokens.
    std::function<void(std::uint64_t token)> claim;
    std::function<void(Evidence)> lost;
  };

  /// `just_heard` says that the member has just taken part in a view change.
  SocketWatch(StackEnvironment& environment, const Endpoint& port, bool just_heard,
              Handlers handlers);

  void confirm(std::uint64_t token);

 private:
  void connect();
  void on_event(WatchEvent event);
  void claim();

  StackEnvironment& environment_;
  Endpoint port_;
  Handlers handlers_;
  std::unique_ptr<SideSocket> socket_;
  std::uint64_t token_ = 0;
  Evidence evidence_;
  bool reported_ = false;
  bool was_confirmed_ = false;
  int reconnects_ = 0;
  int claims_ = 0;
  std::shared_ptr<SocketWatch*> alive_ = std::make_shared<SocketWatch*>(this);
  Timer reconnect_timer_{environment_, [this] { connect(); }};
  Timer claim_timer_{environment_, [this] { claim(); }};
};

}  // namespace covey
