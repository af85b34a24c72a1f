#include "base/log_queue.h"

#include <doctest/doctest.h>
#include <unistd.h>

#include <future>
#include <string>
#include <vector>

namespace covey {

TEST_CASE("a log that blocks holds up no writer, and is told how many lines it missed") {
  std::promise<void> blocked;
  std::promise<void> release;
  std::vector<std::string> lines;
  const LogQueue queue(
      [&, released = release.get_future().share()](LogLevel, std::string_view text) {
        if (lines.empty()) blocked.set_value();
        released.wait();
        lines.emplace_back(text.substr(0, 40));
      });
  // If the sink took its first line during the flood, that would make room for one more, and the
  // dropped lines would be reported in two parts.
  queue.write(LogLevel::info, "first");
  blocked.get_future().wait();
  for (int i = 1; i < 100; ++i) queue.write(LogLevel::info, std::string(100'000, 'x'));
  release.set_value();
  queue.flush(std::chrono::minutes(1));
  queue.close();
  REQUIRE(lines.size() < 100);
  CHECK(lines.back().starts_with(std::to_string(101 - lines.size()) + " log lines were dropped"));
}

TEST_CASE("a log may write to a pipe whose reader has gone") {
  int ends[2] = {};
  REQUIRE(pipe(ends) == 0);
  close(ends[0]);
  ssize_t written = 0;
  const LogQueue queue(
      [&](LogLevel, std::string_view text) { written = write(ends[1], text.data(), text.size()); });
  queue.write(LogLevel::error, "unread");
  CHECK(queue.flush(std::chrono::minutes(1)));
  CHECK(written == -1);
  close(ends[1]);
}

}  // namespace covey
