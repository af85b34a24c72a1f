#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "covey/channel.h"

namespace covey {

class ForkEngine;

/// A plain value, which the fork takes over. A fork has no state, leader or metadata of its own.
struct ForkOptions {
  std::string name;  ///< 1 to 255 bytes. Forks of one name, at any members, talk to each other.

  // As in `ChannelOptions`. They run beside the callbacks of the main channel and of other forks.
  /// The views are the group's, and also list members that have not opened this fork.
  std::function<void(const View&)> on_view;
  std::function<void(const Message&)> on_message;
  /// A callback threw, or the main channel failed. If not set, the main channel reports the former.
  std::function<void(const ErrorReport&)> on_error;

  Delivery delivery = Delivery::thread;  ///< Not `loop`, where one fork would hold up all.
};

/// A named channel that shares the stack, the port and the membership of a main `Channel` with
/// FORK. It has its own callbacks and its own flow control, so a slow one holds up only its own
/// senders.
///
/// A member drops the messages for a fork that it has not opened, and declines the requests. Open a
/// fork before `Channel::connect` to miss nothing.
///
/// Threads may use it as they may a `Channel`. It closes when the main channel closes or fails, and
/// may be destroyed before or after that.
class COVEY_API Fork {
 public:
  /// Throws `ConfigError` if the stack lacks FORK or relays multicasts to other sites, or if the
  /// options are wrong. Throws `Error` if the channel is closed, or has that fork or 256 others
  /// open. If the channel has a view, callbacks may run before it returns.
  Fork(Channel& channel, ForkOptions options);
  /// Closes.
  ~Fork();
  Fork(const Fork&) = delete;
  Fork& operator=(const Fork&) = delete;

  /// Wakes all waiting calls, drops undelivered events, and declines the requests that it has not
  /// answered. The main channel goes on sending what was queued. No callback runs after it returns,
  /// other than one that is itself waiting in a `close`. The name can then be opened again. On the
  /// loop thread, with `Delivery::loop`, it does not wait for a callback that is running.
  void close();

  /// The rest are as in `Channel`. An addressee at another site gives `not_member`.
  std::shared_ptr<const View> view() const;
  Status multicast(std::string_view data, const SendOptions& options = {});
  Status send(const Address& to, std::string_view data, const SendOptions& options = {});
  Status try_send(const Address& to, std::string_view data);

  /// A member that declines a request counts as `not_member`, or in a group request as `silent`.
  Reply request(const Address& to, std::string_view data, Duration timeout);
  Status request(const Address& to, std::string_view data, Duration timeout,
                 std::function<void(Reply)> done);
  Replies request_group(std::string_view data, const GroupRequest& options = {});
  Status request_group(std::string_view data, const GroupRequest& options,
                       std::function<void(Replies)> done);
  /// Gives `not_member` for a request that did not come on this fork.
  Status reply(const ReplyTo& to, std::string_view data);

  Status poll(Duration timeout = {});
  int descriptor() const;

 private:
  std::shared_ptr<ForkEngine> engine_;
};

}  // namespace covey
