#include "channel/flood_meter.h"

#include <doctest/doctest.h>

namespace covey {

TEST_CASE("only a high rate that lasts counts as a flood, and only while it lasts") {
  using namespace std::chrono_literals;
  FloodMeter meter;
  TimePoint now{1h};
  const auto send = [&](std::size_t bytes, Duration duration) {
    bool flood = false;
    for (const TimePoint end = now + duration; now < end; now += 100us)
      flood = meter.note(bytes, now);
    return flood;
  };
  CHECK(!send(1000, 10ms));
  CHECK(!send(1'000'000, 1ms));
  CHECK(!send(0, 10ms));
  CHECK(send(10'000, 5ms));
  CHECK(!send(100, 1ms));
}

}  // namespace covey
