#include "bench/flood.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <ctime>

#include "base/limits.h"
#include "bench/numbers.h"

namespace covey::tool {
namespace {

/// Each message starts with its number. This bit marks a sender's last one of a round.
constexpr std::uint64_t last_of_round = std::uint64_t{1} << 63;

}  // namespace

std::vector<Option> FloodPlan::options() {
  return {{"--size", &size, "Bytes in a message"},
          {"--members", &members, "How many members"},
          {"--senders", &senders, "How many of them send"},
          {"--seconds", &seconds, "How long to measure"}};
}

void FloodPlan::check() const {
  check_bench_range("--size", size, sizeof last_of_round, limits::message_bytes);
  check_bench_range("--members", members, 2, 64);
  check_bench_range("--senders", senders, 1, members);
  check_bench_range("--seconds", seconds, 0.01, 3600);
}

void Flood::count(const Message& message) {
  if (message.from.id != sender_) {
    sender_ = message.from.id;
    next_ = &expected_[sender_];
  }
  std::uint64_t number = 0;
  const bool whole = std::ssize(message.data) == plan_.size;
  if (whole) std::memcpy(&number, message.data.data(), sizeof number);
  if ((number & ~last_of_round) != (*next_)++ || !whole) ++round_.wrong;
  if (round_.delivered++ == 0) round_.started = Clock::now();
  if ((number & last_of_round) == 0) return;
  const std::lock_guard lock(mutex_);
  round_.finished = Clock::now();
  ++finished_senders_;
  changed_.notify_one();
}

std::uint64_t Flood::send_until(Channel& channel, TimePoint end) {
  // The clock is read only now and then, since reading it costs about as much as sending a small
  // message.
  const std::uint64_t between_readings = std::max<std::size_t>(1, 65'536 / message_.size());
  std::uint64_t until_reading = 1;
  std::uint64_t next = sent_;
  for (bool last = false; !last; ++next) {
    if (--until_reading == 0) {
      until_reading = between_readings;
      last = Clock::now() >= end;
    }
    const std::uint64_t number = last ? next | last_of_round : next;
    std::memcpy(message_.data(), &number, sizeof number);
    if (const Status status = channel.multicast(message_); status != Status::ok) {
      throw Error(fmt::format("a multicast failed: {}", to_string(status)));
    }
  }
  return next - std::exchange(sent_, next);
}

FloodResult Flood::run_round(Channel& channel, bool sending, TimePoint end) {
  const std::clock_t cpu = std::clock();
  const std::uint64_t sent = sending ? send_until(channel, end) : 0;
  std::unique_lock lock(mutex_);
  if (!changed_.wait_until(lock, end + std::chrono::minutes(1),
                           [&] { return finished_senders_ == plan_.senders; })) {
    throw Error("the last messages did not arrive within a minute");
  }
  finished_senders_ = 0;
  FloodResult result = std::exchange(round_, {});
  result.sent = sent;
  result.cpu_seconds = static_cast<double>(std::clock() - cpu) / CLOCKS_PER_SEC;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  result.peak_resident_bytes = usage.ru_maxrss * 1024;
  return result;
}

}  // namespace covey::tool
