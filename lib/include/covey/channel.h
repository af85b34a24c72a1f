#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "covey/clock.h"
#include "covey/error.h"
#include "covey/export.h"
#include "covey/log.h"
#include "covey/view.h"

namespace covey {

enum class Status {
  ok,
  full,            ///< No room now, and the call may not wait. Nothing was sent.
  timed_out,       ///< The deadline passed. A send sent nothing; a request may have arrived.
  not_member,      ///< The addressee is not in the view, or left it before it replied.
  too_large,       ///< Over the message size limit.
  would_deadlock,  ///< A callback asked to wait for something that needs the callback's thread.
  closed,
};

COVEY_API std::string_view to_string(Status status);

/// Says where a reply goes. A plain value, which may be kept and answered from any thread.
struct ReplyTo {
  MemberId member{};
  std::uint64_t request = 0;

  explicit operator bool() const { return request != 0; }
};

/// Valid only during the callback that receives it.
struct Message {
  const Member& from;
  std::string_view data;
  bool multicast = false;
  ReplyTo reply_to;  ///< Set if the sender waits for a reply.
};

struct Reply {
  Status status = Status::ok;
  MemberId from{};
  std::string data;
};

struct SendOptions {
  Duration timeout = std::chrono::seconds(30);  ///< How long to wait for room in the window.
  bool unreliable = false;                      ///< Sent once: it may be lost or overtaken.
  bool no_loopback = false;                     ///< A multicast is not delivered to its sender.
};

struct ChannelOptions {
  std::string stack = "udp";  ///< A property string, XML, a preset, or the path of a file.
  std::string cluster;
  std::string name;  ///< By default the host's name and a number.
  Metadata metadata;
  std::map<std::string, std::string> variables;  ///< For `${name}`; the environment is tried next.
  std::vector<Endpoint> peers;                   ///< Asked beside those that discovery finds.
  LogSink log;

  // Callbacks run one at a time, in the order of events, on the channel's delivery thread.
  std::function<void(const View&)> on_view;
  std::function<void(const Message&)> on_message;
  std::function<void(const Member&, bool suspected)> on_suspicion;
};

/// One member of one group. Every method may be called from any thread, callbacks included.
class COVEY_API Channel {
 public:
  /// Builds the stack and binds its sockets. Throws `ConfigError` or `Error`, naming the cause.
  explicit Channel(ChannelOptions options);
  /// Closes.
  ~Channel();
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  /// Joins the group, or founds it, and returns once there is a view. Callbacks may run before it
  /// returns. Throws `Error` if the timeout passes first, or on a second call.
  void connect(Duration timeout = std::chrono::seconds(30));
  /// Finishes sending, leaves, and wakes all waiting calls. No callback runs after it returns.
  void close();

  const Member& self() const;
  /// The latest view, which `on_view` may not have reported yet. Empty before `connect`.
  std::shared_ptr<const View> view() const;
  /// Every layer's counters, as `LAYER.name`.
  std::map<std::string, std::uint64_t> counters() const;
  /// Tells discovery where another member listens. Groups that meet this way merge.
  void introduce(const Endpoint& peer);

  /// Queue a copy of `data`, waiting for room up to the timeout. Inside a callback they never wait.
  Status multicast(std::string_view data, const SendOptions& options = {});
  Status send(MemberId to, std::string_view data, const SendOptions& options = {});
  /// Never waits. `to` may be `everyone`.
  Status try_send(MemberId to, std::string_view data);

  /// Sends and waits for the answer. Inside a callback it fails at once with `would_deadlock`.
  Reply request(MemberId to, std::string_view data, Duration timeout);
  /// Never waits. If it returns `ok`, `done` runs once, as a callback, unless the channel closes.
  Status request(MemberId to, std::string_view data, Duration timeout,
                 std::function<void(Reply)> done);
  Status reply(const ReplyTo& to, std::string_view data);

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace covey
