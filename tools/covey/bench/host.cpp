#include <fmt/core.h>

#include <algorithm>
#include <future>

#include "bench/flood.h"
#include "bench/numbers.h"
#include "log.h"

namespace covey::tool {
namespace {

/// Runs one member of a benchmark that spans several hosts. The hosts share no clock, so each times
/// its own deliveries, from the first to the last.
class HostBenchmark : public Command {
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
    // Whether this member sends is decided from the first complete view, inside the callback. A
    // later view could differ, because a member leaves as soon as it has finished.
    std::promise<bool> role;
    std::future<bool> decision = role.get_future();
    MemberId self{};
    options_.on_view = [&, decided = false](const View& view) mutable {
      if (std::ssize(view.members) < plan_.members || std::exchange(decided, true)) return;
      role.set_value(view.find(self) - view.members.data() < plan_.senders);
    };
    Channel channel(options_);
    self = channel.self().id;
    channel.connect();
    if (decision.wait_for(std::chrono::minutes(5)) != std::future_status::ready) {
      throw Error(fmt::format("only {} of {} members came within five minutes",
                              channel.view()->members.size(), plan_.members));
    }
    const bool sending = decision.get();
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

const Registered<HostBenchmark> host_bench(
    "bench host", "Measure reliable multicast on your network: run it alike on each host");

}  // namespace
}  // namespace covey::tool
