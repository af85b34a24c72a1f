#include "stack/runs.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <random>

#include "stack/frame.h"

namespace covey {
namespace {

constexpr MemberId run_origin{7};

std::string patterned(std::size_t size) {
  std::string text(size, '\0');
  for (std::size_t i = 0; i < size; ++i) text[i] = static_cast<char>(i * 31 % 251);
  return text;
}

/// The bodies of the datagrams that carry `text`, whose first `head_bytes` are the frame's head.
std::vector<std::string> run_bodies(const std::string& text, std::size_t head_bytes,
                                    std::size_t datagram_bytes, std::uint32_t number = 1) {
  const Frame frame{text.substr(0, head_bytes), Bytes(text.substr(head_bytes))};
  const Frame prefix = encode_frame(1, {.origin = run_origin, .destination = run_addressee});
  const Frame run = cut_into_run(frame, prefix.head, number, datagram_bytes);
  CHECK(run.size() <= max_offload_bytes);
  std::vector<std::string> bodies;
  run.split([&](const Frame& datagram) {
    CHECK(datagram.size() <= datagram_bytes);
    CHECK(origin_if_addressed(1, datagram.body.view(), run_addressee) == run_origin);
    bodies.emplace_back(datagram.body.view().substr(frame_prefix_bytes));
  });
  return bodies;
}

}  // namespace

TEST_CASE("a run of any size comes out whole, in whatever order its datagrams arrive") {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test is seeded.
  for (const std::size_t datagram : {528, 1372, 8972}) {
    for (int i = 0; i < 20; ++i) {
      const std::size_t most = max_run_bytes(datagram);
      const std::string text =
          patterned(i == 0 ? most : datagram + 1 + random() % (most - datagram));
      auto bodies = run_bodies(text, random() % datagram, datagram);
      std::ranges::shuffle(bodies, random);
      RunCollector collector;
      for (std::size_t j = 0; j + 1 < bodies.size(); ++j) {
        CHECK(!collector.add(run_origin, bodies[j]));
        CHECK(!collector.add(run_origin, bodies[j]));
      }
      CHECK(collector.add(run_origin, bodies.back()).value_or(Bytes()).view() == text);
    }
  }
}

TEST_CASE("the datagrams of different runs and senders are not mixed") {
  const auto first = run_bodies(patterned(2000), 0, 1372, 1);
  const auto second = run_bodies(std::string(2000, 'x'), 0, 1372, 2);
  RunCollector collector;
  CHECK(!collector.add(run_origin, first[0]));
  CHECK(!collector.add(run_origin, second[1]));
  CHECK(!collector.add(MemberId{8}, first[1]));
  CHECK(collector.add(run_origin, first[1]).value_or(Bytes()).view() == patterned(2000));
}

TEST_CASE("a datagram that is cut short, too long or out of place completes no run") {
  const auto bodies = run_bodies(patterned(2000), 0, 1372);
  RunCollector collector;
  CHECK(!collector.add(run_origin, bodies[0]));
  for (std::size_t size = 0; size < bodies[1].size(); ++size) {
    CHECK(!collector.add(run_origin, bodies[1].substr(0, size)));
  }
  CHECK(!collector.add(run_origin, bodies[1] + "x"));
  CHECK(!collector.add(run_origin, std::string(bodies[1]).replace(8, 1, "\2")));
  CHECK(collector.add(run_origin, bodies[1]));
}

TEST_CASE("unfinished runs are given up, oldest first") {
  RunCollector collector;
  const auto of = [](std::uint32_t number) { return run_bodies(patterned(2000), 0, 1372, number); };
  for (std::uint32_t number = 1; number <= 65; ++number) collector.add(run_origin, of(number)[0]);
  CHECK(collector.add(run_origin, of(2)[1]));
  CHECK(!collector.add(run_origin, of(1)[1]));
}

}  // namespace covey
