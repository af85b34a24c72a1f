#include <fmt/core.h>
#include <sched.h>

#include <future>
#include <optional>

#include "bench/bare_sockets.h"
#include "bench/child_process.h"
#include "bench/loopback_group.h"
#include "bench/numbers.h"

namespace covey::tool {
namespace {

MemberId other_member(const Channel& channel) {
  const auto view = channel.view();
  return view->members[view->members[0].id == channel.self().id ? 1 : 0].id;
}

[[noreturn]] void echo_for_ever(ChannelOptions options, const ProcessLink& link) {
  std::optional<Channel> channel;
  options.on_message = [&](const Message& message) {
    message.reply_to ? channel->reply(message.reply_to, message.data)
                     : channel->send(message.from, message.data);
  };
  join_whole_group(channel.emplace(std::move(options)), 2);
  link.send(true);
  idle_until_killed();
}

/// Sends each message from the callback that receives the echo of the one before.
[[noreturn]] void time_echoes(ChannelOptions options, const std::string& ping, Duration duration,
                              const ProcessLink& link) {
  std::optional<Channel> channel;
  std::vector<Duration> samples;
  TimePoint sent;
  TimePoint end;
  std::promise<bool> intact;
  options.on_message = [&](const Message& echo) {
    const TimePoint now = Clock::now();
    samples.push_back(now - std::exchange(sent, now));
    if (echo.data != ping || now >= end) return intact.set_value(echo.data == ping);
    channel->send(echo.from, ping);
  };
  join_whole_group(channel.emplace(std::move(options)), 2);
  link.receive<bool>();
  sent = Clock::now();
  end = sent + duration;
  channel->send(other_member(*channel), ping);
  if (!intact.get_future().get()) throw Error("an echo came back changed");
  link.send(summarise_round_trips(std::move(samples)));
  idle_until_killed();
}

[[noreturn]] void time_requests(ChannelOptions options, const std::string& ping, Duration duration,
                                const ProcessLink& link) {
  Channel channel(std::move(options));
  join_whole_group(channel, 2);
  link.receive<bool>();
  const MemberId peer = other_member(channel);
  std::vector<Duration> samples;
  for (const TimePoint end = Clock::now() + duration; samples.empty() || Clock::now() < end;) {
    const TimePoint sent = Clock::now();
    const Reply reply = channel.request(peer, ping, std::chrono::seconds(30));
    samples.push_back(Clock::now() - sent);
    if (reply.data != ping) throw Error(fmt::format("no echo: {}", to_string(reply.status)));
  }
  link.send(summarise_round_trips(std::move(samples)));
  idle_until_killed();
}

using Driver =
    std::function<void(ChannelOptions, const std::string&, Duration, const ProcessLink&)>;

class RoundTripBenchmark : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = group_.options();
    all.insert(all.end(), {{"--size", &size_, "Bytes in a message"},
                           {"--seconds", &seconds_, "How long to measure each of three ways"},
                           {"--cpu", &cpu_, "Run every thread on this CPU; -1 for any"},
                           {"--json", &json_, "Print the figures as JSON"}});
    return all;
  }

  int run() override {
    check_bench_range("--size", size_, 1, 60'000);
    check_bench_range("--seconds", seconds_, 0.01, 600);
    check_bench_range("--cpu", cpu_, -1, CPU_SETSIZE - 1);
    if (cpu_ >= 0) pin();
    const RoundTrips request = measure(Delivery::thread, time_requests);
    const RoundTrips loop = measure(Delivery::loop, time_echoes);
    const RoundTrips bare = socket_round_trips(group_.udp(), size_, from_seconds(seconds_));
    if (json_) {
      fmt::print(R"({{"transport":"{}","size":{},"median_us":{:.1f},"p99_us":{:.1f},)"
                 R"("loop_median_us":{:.1f},"loop_p99_us":{:.1f},)"
                 R"("socket_median_us":{:.1f},"socket_p99_us":{:.1f}}})"
                 "\n",
                 group_.transport(), size_, request.median_us, request.p99_us, loop.median_us,
                 loop.p99_us, bare.median_us, bare.p99_us);
      return 0;
    }
    fmt::print("{:<26}{:>12}{:>12}\n", fmt::format("{}, {} bytes", group_.transport(), size_),
               "median", "99%");
    print_row("request and reply", request);
    print_row("callbacks on the loop", loop);
    print_row("bare sockets", bare);
    return 0;
  }

 private:
  void pin() const {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(cpu_, &cpus);
    if (sched_setaffinity(0, sizeof cpus, &cpus) != 0) {
      throw ConfigError(fmt::format("--cpu {}: this process may not run there", cpu_));
    }
  }

  RoundTrips measure(Delivery delivery, const Driver& drive) {
    group_.prepare(2);
    const auto member = [&](std::size_t index) {
      ChannelOptions options = group_.member(index);
      options.delivery = delivery;
      return options;
    };
    const Duration duration = from_seconds(seconds_);
    const ChildProcess echo([&](const ProcessLink& link) { echo_for_ever(member(0), link); });
    const ChildProcess driver([&](const ProcessLink& link) {
      drive(member(1), std::string(size_, 'x'), duration, link);
    });
    driver.link().send(echo.link().receive<bool>());
    return driver.link().receive<RoundTrips>(duration + std::chrono::minutes(1));
  }

  static void print_row(const char* way, const RoundTrips& figures) {
    fmt::print("{:<26}{:>9.1f} us{:>9.1f} us\n", way, figures.median_us, figures.p99_us);
  }

  LoopbackGroup group_;
  std::int64_t size_ = 100;
  std::int64_t cpu_ = -1;
  double seconds_ = 2.5;
  bool json_ = false;
};

const Registered<RoundTripBenchmark> round_trip_bench(
    "bench rtt", "Measure round trips between two processes, beside bare sockets");

}  // namespace
}  // namespace covey::tool
