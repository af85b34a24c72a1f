#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <thread>

#include "bench/bare_sockets.h"
#include "bench/child_process.h"
#include "bench/flood.h"
#include "bench/loopback_group.h"
#include "bench/numbers.h"

namespace covey::tool {
namespace {

class MulticastBenchmark : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = group_.options();
    std::ranges::copy(plan_.options(), std::back_inserter(all));
    all.insert(all.end(), {{"--stall", &stall_, "Seconds that a receiver blocks in the warm-up"},
                           {"--json", &json_, "Print the figures as JSON"}});
    return all;
  }

  int run() override {
    plan_.check();
    check_bench_range("--stall", stall_, 0, 20);
    group_.prepare(plan_.members);
    const Figures covey = measure();
    const SocketLoad load{static_cast<std::size_t>(plan_.members),
                          static_cast<std::size_t>(plan_.senders),
                          from_seconds(plan_.seconds * 0.6)};
    if (group_.udp()) {
      const double offloaded = udp_socket_rate(load, group_.datagram_bytes(), true) / plan_.size;
      const double singly = udp_socket_rate(load, group_.datagram_bytes(), false) / plan_.size;
      report(covey, std::max(offloaded, singly), singly);
    } else {
      report(covey, tcp_socket_rate(load) / plan_.size, {});
    }
    return 0;
  }

 private:
  struct Figures {
    std::uint64_t messages = 0;
    double per_second = 0;
    double cpu_ns_per_delivery = 0;
    std::uint64_t peak_resident_bytes = 0;
  };

  [[noreturn]] void be_member(std::int64_t index, const ProcessLink& link) const {
    Flood flood(plan_);
    ChannelOptions options = group_.member(index);
    options.on_message =
        [&flood, stall = index + 1 == plan_.members ? stall_ : 0](const Message& message) mutable {
          if (stall > 0) std::this_thread::sleep_for(from_seconds(std::exchange(stall, 0)));
          flood.count(message);
        };
    Channel channel(std::move(options));
    join_whole_group(channel, plan_.members);
    link.send(true);
    for (;;) {
      const auto end = link.receive<TimePoint>(std::chrono::minutes(5));
      link.send(flood.run_round(channel, index < plan_.senders, end));
    }
  }

  Figures measure() const {
    ChildProcesses members;
    for (std::int64_t index = 0; index < plan_.members; ++index) {
      members.push_back(
          std::make_unique<ChildProcess>([&](const ProcessLink& link) { be_member(index, link); }));
    }
    for (const auto& member : members) member->link().receive<bool>();
    run_round(members, from_seconds(std::min(plan_.seconds / 4, 1.0)));
    return run_round(members, from_seconds(plan_.seconds));
  }

  static Figures run_round(const ChildProcesses& members, Duration duration) {
    const TimePoint start = Clock::now();
    for (const auto& member : members) member->link().send(start + duration);
    Figures figures;
    std::vector<FloodResult> results;
    for (const auto& member : members) {
      results.push_back(member->link().receive<FloodResult>(duration + std::chrono::minutes(2)));
      figures.messages += results.back().sent;
    }
    const auto messages = static_cast<double>(figures.messages);
    TimePoint finished = start;
    for (const FloodResult& result : results) {
      if (result.delivered != figures.messages || result.wrong != 0) {
        throw Error(
            fmt::format("of {} messages a member got {}, {} of them out of order or changed",
                        figures.messages, result.delivered, result.wrong));
      }
      finished = std::max(finished, result.finished);
      figures.cpu_ns_per_delivery += result.cpu_seconds * 1e9 / messages / results.size();
      figures.peak_resident_bytes =
          std::max(figures.peak_resident_bytes, result.peak_resident_bytes);
    }
    figures.per_second = messages / in_seconds(finished - start);
    return figures;
  }

  /// `singly` is the rate of bare UDP sockets that move one datagram a call.
  void report(const Figures& covey, double limit, std::optional<double> singly) const {
    if (json_) {
      fmt::print(
          R"({{"transport":"{}","size":{},"members":{},"senders":{},"messages":{},)"
          R"("messages_per_second":{:.0f},"socket_limit_per_second":{:.0f},{})"
          R"("cpu_ns_per_delivery":{:.1f},"peak_resident_bytes":{}}})"
          "\n",
          group_.transport(), plan_.size, plan_.members, plan_.senders, covey.messages,
          covey.per_second, limit,
          singly ? fmt::format(R"("socket_without_offload_per_second":{:.0f},)", *singly) : "",
          covey.cpu_ns_per_delivery, covey.peak_resident_bytes);
      return;
    }
    fmt::print("{}, {} members, {} sending, {} bytes a message\n", group_.transport(),
               plan_.members, plan_.senders, plan_.size);
    fmt::print(
        "Covey         {:>11.0f} messages/s at the slowest member, {:.0f}% of bare sockets\n",
        covey.per_second, 100 * covey.per_second / limit);
    fmt::print("bare sockets  {:>11.0f} messages/s\n", limit);
    if (singly)
      fmt::print("              {:>11.0f} messages/s with one datagram a call\n", *singly);
    fmt::print(
        "{} messages reached every member in order; {:.0f} ns of CPU a delivery; at most "
        "{:.0f} MB resident\n",
        covey.messages, covey.cpu_ns_per_delivery, covey.peak_resident_bytes / 1e6);
  }

  LoopbackGroup group_;
  FloodPlan plan_;
  double stall_ = 0;
  bool json_ = false;
};

const Registered<MulticastBenchmark> multicast_bench(
    "bench multicast", "Measure reliable multicast between processes, beside bare sockets");

}  // namespace
}  // namespace covey::tool
