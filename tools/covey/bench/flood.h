#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>

#include "command.h"
#include "covey/channel.h"

namespace covey::tool {

/// The work of a throughput benchmark, as its options describe it.
struct FloodPlan {
  std::vector<Option> options();
  /// Throws `ConfigError`, naming the option.
  void check() const;

  std::int64_t size = 100;
  std::int64_t members = 3;
  std::int64_t senders = 1;
  double seconds = 5;
};

struct FloodResult {
  std::uint64_t sent = 0;
  std::uint64_t delivered = 0;
  /// Counts the messages that came out of order, twice, or with another size.
  std::uint64_t wrong = 0;
  /// When the first message was delivered.
  TimePoint started;
  TimePoint finished;
  double cpu_seconds = 0;
  std::uint64_t peak_resident_bytes = 0;
};

/// One member's part in a throughput benchmark: it sends numbered messages, and checks and counts
/// those that are delivered to it.
class Flood {
 public:
  explicit Flood(const FloodPlan& plan) : plan_(plan), message_(plan.size, 'x') {}

  /// Checks and counts one message. Call it from the channel's `on_message`.
  void count(const Message& message);
  /// Returns once every sender's last message has come. No sender may start the next round before
  /// every member has returned from this one.
  FloodResult run_round(Channel& channel, bool sending, TimePoint end);

 private:
  std::uint64_t send_until(Channel& channel, TimePoint end);

  const FloodPlan plan_;
  std::string message_;
  std::uint64_t sent_ = 0;

  // The delivery thread writes the members below for each message, so they are aligned to share no
  // cache line with those of the sending thread.
  alignas(64) std::map<MemberId, std::uint64_t> expected_;
  MemberId sender_{};
  std::uint64_t* next_ = nullptr;
  FloodResult round_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::int64_t finished_senders_ = 0;
};

}  // namespace covey::tool
