#include <fmt/core.h>

#include "base/limits.h"
#include "bench/numbers.h"
#include "channel/layers.h"
#include "command.h"
#include "simulated/scale.h"

namespace covey::tool {
namespace {

class ScaleBenchmark : public Command {
 public:
  std::vector<Option> options() override {
    return {{"--transport", &transport_, "tcp or udp"},
            {"--members", &members_, "How large the simulated group grows, from 128 to 4096"},
            {"--seed", &seed_, "The simulator's seed"},
            {"--json", &json_, "Print the figures as JSON"}};
  }

  int run() override {
    if (transport_ != "tcp" && transport_ != "udp") {
      throw ConfigError(fmt::format("--transport must be tcp or udp, not {}", transport_));
    }
    check_bench_range("--members", static_cast<double>(members_), 2 * base_size, limits::members);
    const auto members = static_cast<std::size_t>(members_);
    const std::size_t joiners = members * 1000 / limits::members;
    const std::size_t crashes = std::max<std::size_t>(members * 100 / limits::members, 10);
    sim::ScaleTrial trial(builtin_registry(), transport_ == "udp" ? "UDP" : "TCP", seed_);
    trial.join(base_size);
    report_idle("small", base_size, trial.idle(idle_time));
    trial.join(members - joiners - base_size);
    report_change("join", fmt::format("{} join at once", joiners), trial.join(joiners));
    report_idle("large", members, trial.idle(idle_time));
    report("multicast_ms", "a multicast reaches all, ms", in_seconds(trial.multicast()) * 1000);
    report("removed_at_loss", "removed in a minute at 5% loss",
           static_cast<double>(trial.lose(0.05, std::chrono::minutes(1))));
    report_change("kill", fmt::format("{} are killed at once", crashes),
                  trial.crash(crashes, true));
    report_change("silence", fmt::format("{} fall silent at once", crashes),
                  trial.crash(crashes, false));
    if (json_)
      fmt::print(R"({{"transport":"{}","members":{}{}}})"
                 "\n",
                 transport_, members, fields_);
    return 0;
  }

 private:
  static constexpr std::size_t base_size = 64;
  static constexpr Duration idle_time = std::chrono::seconds(10);

  void report(const std::string& key, const std::string& label, double value) {
    fields_ += fmt::format(R"(,"{}":{:g})", key, value);
    if (!json_) fmt::print("{:<60}{:>12.2f}\n", label, value);
    std::fflush(stdout);
  }

  void report_change(const std::string& key, const std::string& label, const sim::ViewCost& cost) {
    report(key + "_seconds", label + ": seconds to one view", in_seconds(cost.time));
    report(key + "_views", label + ": views", static_cast<double>(cost.views));
  }

  void report_idle(const std::string& key, std::size_t size, const sim::IdleCost& cost) {
    const std::string label = fmt::format("{} idle members: ", size);
    report(key + "_frames", label + "frames/s at each, in and out", cost.average.frames);
    report(key + "_bytes", label + "bytes/s at each", cost.average.bytes);
    report(key + "_coordinator_frames", label + "frames/s at the coordinator",
           cost.coordinator.frames);
    report(key + "_coordinator_bytes", label + "bytes/s at the coordinator",
           cost.coordinator.bytes);
    if (transport_ == "udp") return;
    report(key + "_connections", label + "connections at each", cost.average_connections);
    report(key + "_most_connections", label + "the most connections at one",
           static_cast<double>(cost.most_connections));
  }

  std::string transport_ = "udp";
  std::int64_t members_ = limits::members;
  std::int64_t seed_ = 1;
  bool json_ = false;
  std::string fields_;
};

const Registered<ScaleBenchmark> scale_bench(
    "bench scale", "Measure joins, crashes and idle traffic in a simulated group of thousands");

}  // namespace
}  // namespace covey::tool
