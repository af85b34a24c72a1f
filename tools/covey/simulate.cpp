#include <fmt/core.h>

#include <cstdio>

#include "channel/layers.h"
#include "command.h"
#include "covey/error.h"
#include "simulated/raft/sweep.h"
#include "simulated/sweep.h"
#include "simulated_work/sweep.h"

namespace covey::tool {
namespace {

std::string quoted_for_shell(std::string_view text) {
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

class SimulateCommand final : public Command {
 public:
  std::vector<Option> options() override {
    return {{"--seed", &first_seed_, "The first seed"},
            {"--seeds", &seeds_, "How many seeds to run"},
            {"--work", &work_, "Run nodes with processes and an agent, rather than a group"},
            {"--raft", &raft_, "Run RAFT voters and their clients, with disk faults"},
            {"--stack", &stack_, "Run this stack, rather than one that the seed chooses"},
            {"--members", &members_, "Start so many, rather than a number that the seed chooses"},
            {"--trace", &trace_, "Print what happens"},
            {"-D", &variables_, "Set a ${name} of the stack"}};
  }

  int run() override {
    if (seeds_ < 1) throw ConfigError("--seeds must be at least 1");
    if (members_ < 0 || members_ > most_members) {
      throw ConfigError(fmt::format("--members must be between 1 and {}", most_members));
    }
    if (work_ && !(stack_.empty() && variables_.empty())) {
      throw ConfigError("--work runs no stack, so it takes neither --stack nor -D");
    }
    if (raft_ && (work_ || !stack_.empty() || !variables_.empty() || members_ > 9)) {
      throw ConfigError("--raft takes neither --work, --stack nor -D, and at most 9 members");
    }
    sim::SeedOptions options{
        .stack = stack_, .members = static_cast<std::size_t>(members_), .variables = variables_};
    if (trace_) options.trace = [](std::string_view line) { fmt::print("{}\n", line); };
    const Registry registry = builtin_registry();
    std::int64_t failed = 0;
    for (std::int64_t i = 0; i < seeds_; ++i) {
      const std::uint64_t seed = static_cast<std::uint64_t>(first_seed_) + i;
      const sim::SeedResult result =
          work_ ? sim::run_work_seed(seed, options)
                : (raft_ ? sim::run_raft_seed : sim::run_seed)(registry, seed, options);
      if (i == 0) {
        for (const std::string& note : result.notes) fmt::print(stderr, "{}\n", note);
      }
      if (trace_) fmt::print("seed {}: trace digest {:016x}\n", seed, result.trace_digest);
      if (result.failure.empty()) continue;
      ++failed;
      fmt::print("seed {}: {}\n  replay: {}\n", seed, result.failure, replay_command(seed));
      std::fflush(stdout);
    }
    fmt::print("{} of {} seeds kept every promise\n", seeds_ - failed, seeds_);
    return failed == 0 ? 0 : 1;
  }

 private:
  static constexpr std::int64_t most_members = 1000;

  std::string replay_command(std::uint64_t seed) const {
    std::string command = fmt::format("covey simulate --seed {} --seeds 1 --trace", seed);
    if (work_) command += " --work";
    if (raft_) command += " --raft";
    if (members_ != 0) command += fmt::format(" --members {}", members_);
    if (!stack_.empty()) command += " --stack " + quoted_for_shell(stack_);
    for (const auto& [name, value] : variables_) {
      command += " -D " + quoted_for_shell(fmt::format("{}={}", name, value));
    }
    return command;
  }

  std::int64_t first_seed_ = 1;
  std::int64_t seeds_ = 1000;
  bool work_ = false;
  bool raft_ = false;
  std::string stack_;
  std::int64_t members_ = 0;
  bool trace_ = false;
  Defines variables_;
};

const Registered<SimulateCommand> simulate_command{
    "simulate",
    "Run groups or nodes through random faults in virtual time, and check every promise"};

}  // namespace
}  // namespace covey::tool
