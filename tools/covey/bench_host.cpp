#include <fmt/core.h>

#include <algorithm>

#include "bench_flood.h"
#include "bench_group.h"
#include "bench_process.h"
#include "log.h"

namespace covey::tool {
namespace {

/// Hosts share no clock, so each times its own deliveries, from the first to the last.
class HostBench : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = plan_.options();
    all.insert(all.end(),
               {{"--stack", &options_.stack, "A property string, XML, a preset, or a file", true},
                {"--cluster", &options_.cluster, "A group that nothing else uses"},
                {"-D", &options_.variables, "Set a ${name} of the stack"},
                {"--json", &json_, "Print the figures as JSON"}});
    return all;
  }

  int run() override {
    plan_.check();
    Flood flood(plan_);
    options_.log = stderr_log();
    options_.on_message = [&](const Message& message) { flood.count(message); };
    options_.linger = std::chrono::minutes(1);
    Channel channel(options_);
    join_whole_group(channel, plan_.members);
    const auto view = channel.view();
    if (std::ssize(view->members) != plan_.members) {
      throw Error(
          fmt::format("the group has {} members, not {}", view->members.size(), plan_.members));
    }
    const bool sending = view->find(channel.self().id) - view->members.data() < plan_.senders;
    const FloodResult result =
        flood.run_round(channel, sending, Clock::now() + from_seconds(plan_.seconds));
    if (result.wrong != 0) {
      throw Error(fmt::format("{} messages were out of order or of another size", result.wrong));
    }
    report(result);
    return 0;
  }

 private:
  void report(const FloodResult& result) const {
    const double rate =
        result.delivered / std::max(in_seconds(result.finished - result.started), 1e-6);
    if (json_) {
      fmt::print(R"({{"size":{},"members":{},"senders":{},"sent":{},"messages":{},)"
                 R"("messages_per_second":{:.0f},"peak_resident_bytes":{}}})"
                 "\n",
                 plan_.size, plan_.members, plan_.senders, result.sent, result.delivered, rate,
                 result.peak_resident_bytes);
      return;
    }
    fmt::print("{:.0f} messages/s, {:.0f} Mbit/s of data; sent {}, and got all {} in order\n", rate,
               rate * plan_.size * 8e-6, result.sent, result.delivered);
  }

  FloodPlan plan_;
  ChannelOptions options_{.cluster = "covey-bench"};
  bool json_ = false;
};

const Registered<HostBench> host_bench(
    "bench host", "Measure reliable multicast on your network: run it alike on each host");

}  // namespace
}  // namespace covey::tool
