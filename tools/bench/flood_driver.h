// What the C++ drivers share: the work of `covey bench multicast` with one sender. drivers.py
// describes their input and output.
#pragma once

#include <poll.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

namespace driver {

using Clock = std::chrono::steady_clock;

/// Each message starts with its number. This bit marks the last one of a round.
constexpr std::uint64_t last_of_round = std::uint64_t{1} << 63;

[[noreturn]] inline void fail(const char* what, const char* cause) {
  std::fprintf(stderr, "%s: %s\n", what, cause);
  std::_Exit(1);
}

/// Checks and counts the messages of a round.
struct Tally {
  void count(std::string_view message) {
    std::uint64_t number = 0;
    const bool whole = message.size() == size;
    if (whole) std::memcpy(&number, message.data(), sizeof number);
    if ((number & ~last_of_round) != next++ || !whole) ++wrong;
    ++delivered;
    finished = (number & last_of_round) != 0;
  }

  std::size_t size = 0;
  std::uint64_t next = 0;
  std::uint64_t delivered = 0;
  std::uint64_t wrong = 0;
  bool finished = false;
};

/// The sender counts its own messages as it sends them, so their delivery costs it nothing.
template <typename Link>
void send_until(Link& link, Tally& tally, Clock::time_point end) {
  std::string message(tally.size, 'x');
  while (!tally.finished) {
    const bool last = tally.next % 64 == 0 && Clock::now() >= end;
    const std::uint64_t number = last ? tally.next | last_of_round : tally.next;
    std::memcpy(message.data(), &number, sizeof number);
    link.send(message);
    tally.count(message);
  }
}

/// Answers commands until standard input ends. A `Link` has these functions:
/// - `await_group()` returns when no message can be missed any more;
/// - `send(message)` waits while the slowest receiver is behind;
/// - `receive(tally)` counts what has come, or waits a while;
/// - `work()` does what the product needs between rounds, and tells whether there was any.
template <typename Link>
void serve(Link& link, std::string_view version, bool sending, std::size_t size) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::printf("joined %s\n", std::string(version).c_str());
  link.await_group();
  std::puts("ready");
  Tally tally{.size = size};
  for (char line[100];; tally = {.size = size, .next = tally.next}) {
    for (pollfd input{0, POLLIN, 0}; poll(&input, 1, link.work() ? 0 : 1) == 0;) {
    }
    if (std::fgets(line, sizeof line, stdin) == nullptr) return;
    double seconds = 0;
    if (std::sscanf(line, "flood %lf", &seconds) != 1) fail("unknown command", line);
    const auto start = Clock::now();
    const std::chrono::duration<double> duration(seconds);
    if (sending) send_until(link, tally, start + duration_cast<Clock::duration>(duration));
    while (!tally.finished) link.receive(tally);
    std::printf("%ju %ju %ju %f\n", std::uintmax_t{sending ? tally.delivered : 0},
                std::uintmax_t{tally.delivered}, std::uintmax_t{tally.wrong},
                std::chrono::duration<double>(Clock::now() - start).count());
  }
}

}  // namespace driver
