#pragma once

#include <future>
#include <optional>

#include "command.h"
#include "covey/coordination.h"
#include "stop_signal.h"

namespace covey::tool {

/// The options by which a command reaches a group's voters.
struct GroupOptions {
  /// The group's options, followed by the command's own.
  std::vector<Option> before(std::vector<Option> own);

  ChannelOptions channel{.cluster = "covey"};
  std::string timeout = "30s";
};

/// Reads a time such as `6s`. Throws `ConfigError`, which names the option.
Duration parse_time_option(const std::string& option, const std::string& text);

/// A member that is in the group for the length of one command. Unless it is a voter, it is an
/// observer and founds no group. SIGTERM and SIGINT close its channel, until `ignore_stop`.
class Visit {
 public:
  explicit Visit(const GroupOptions& options);
  ~Visit();

  const Coordination& coordination() const { return coordination_; }
  StopSignal& stop() { return stop_; }
  /// Connects. An error from `work` is replaced by the channel's own, if that has failed.
  int run(const std::function<int()>& work);
  /// Waits for a signal. Throws if the channel reports an error first.
  void await_end();
  void ignore_stop() { closes_on_stop_ = false; }

 private:
  ChannelOptions reporting_here(ChannelOptions options);

  const Duration timeout_;
  std::atomic<bool> troubled_ = false;
  StopSignal stop_;
  Channel channel_;
  const Coordination coordination_;
  std::atomic<bool> closes_on_stop_ = true;
  std::future<void> closer_;
};

}  // namespace covey::tool
