#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <nlohmann/json.hpp>

#include "base/scratch_folder.h"
#include "bench/bare_sockets.h"
#include "bench/consensus_client.h"
#include "bench/loopback_group.h"
#include "bench/numbers.h"
#include "covey/coordination.h"

namespace covey::tool {
namespace {

/// A member that is no voter, with a thread for each client.
class CoveyClient final : public ConsensusClient {
 public:
  explicit CoveyClient(ChannelOptions options) : channel_(std::move(options)) {
    join_whole_group(channel_, 4);
  }

  std::size_t leader() override {
    const std::vector<Voter> voters = coordination_.voters();
    return std::ranges::find(voters, true, &Voter::leader) - voters.begin();
  }

  std::uint64_t write_until(TimePoint end, std::size_t clients, const std::string& value) override {
    std::vector<std::future<std::uint64_t>> counts;
    counts.reserve(clients);
    for (std::size_t client = 0; client < clients; ++client) {
      counts.push_back(std::async(std::launch::async, [&, key = fmt::format("key{}", client)] {
        for (std::uint64_t confirmed = 0;; ++confirmed) {
          coordination_.put(key, value);
          if (Clock::now() >= end) return confirmed;
        }
      }));
    }
    std::uint64_t confirmed = 0;
    for (auto& count : counts) confirmed += count.get();
    return confirmed;
  }

  void lock_and_unlock() override { coordination_.lock("lock").unlock(); }
  void write_without(std::size_t /*dead*/) override { coordination_.put("key", "value"); }

 private:
  Channel channel_;
  const Coordination coordination_{channel_};
};

struct ConsensusFigures {
  double writes_per_second = 0;
  double lock_ms = 0;
  double failover_ms = 0;
};

class CoordinationBenchmark : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = group_.options();
    all.insert(all.end(),
               {{"--etcd", &etcd_, "etcd's server program, to be measured in turn with Covey"},
                {"--clients", &clients_, "How many write at once"},
                {"--size", &size_, "The bytes of a value"},
                {"--seconds", &seconds_, "How long to write, and a third of that to lock"},
                {"--runs", &runs_, "How often; the medians are reported"},
                {"--json", &json_, "Print the figures as JSON"}});
    return all;
  }

  int run() override {
    check_bench_range("--clients", clients_, 1, 1000);
    check_bench_range("--size", size_, 0, 1e6);
    check_bench_range("--seconds", seconds_, 0.01, 60);
    check_bench_range("--runs", runs_, 1, 100);
    std::vector<ConsensusFigures> ours;
    std::vector<ConsensusFigures> theirs;
    for (std::int64_t run = 0; run < runs_; ++run) {
      ours.push_back(measure_covey());
      if (!etcd_.empty()) theirs.push_back(measure_etcd());
    }
    if (!json_)
      fmt::print("{:<8}{:>12}{:>22}{:>26}\n", "", "writes/s", "lock and unlock, ms",
                 "kill -9 to a write, ms");
    nlohmann::ordered_json figures{{"transport", group_.transport()}, {"clients", clients_}};
    figures["covey"] = report("Covey", ours);
    if (!theirs.empty()) figures["etcd"] = report("etcd", theirs);
    if (json_) fmt::print("{}\n", figures.dump());
    return 0;
  }

 private:
  ConsensusFigures measure_covey() {
    const ScratchFolder folder("bench");
    group_.prepare(4);
    const auto member = [&](std::size_t index) {
      ChannelOptions options = group_.member(index);
      options.stack += ":RAFT(members=member1,member2,member3;log_dir=${bench.folder})";
      options.variables["bench.folder"] = folder.path();
      return options;
    };
    ChildProcesses voters;
    for (std::size_t index = 0; index < 3; ++index) {
      voters.push_back(std::make_unique<ChildProcess>([&](const ProcessLink& /*link*/) {
        Channel channel(member(index));
        channel.connect();
        idle_until_killed();
      }));
    }
    return measure(voters, [&] { return std::make_unique<CoveyClient>(member(3)); });
  }

  ConsensusFigures measure_etcd() const {
    const ScratchFolder folder("bench");
    EtcdServers servers(etcd_, folder.path());
    return measure(servers.processes(), [&] { return servers.connect(); });
  }

  ConsensusFigures measure(const ChildProcesses& servers,
                           const std::function<std::unique_ptr<ConsensusClient>()>& connect) const {
    const ChildProcess process([&](const ProcessLink& link) {
      const auto client = connect();
      ConsensusFigures figures = load(*client);
      const std::size_t leader = client->leader();
      const TimePoint killed = Clock::now();
      servers.at(leader)->signal(SIGKILL);
      client->write_without(leader);
      figures.failover_ms = in_seconds(Clock::now() - killed) * 1000;
      link.send(figures);
      idle_until_killed();
    });
    return process.link().receive<ConsensusFigures>(std::chrono::minutes(3));
  }

  ConsensusFigures load(ConsensusClient& client) const {
    const std::string value(size_, 'v');
    const Duration span = from_seconds(seconds_);
    client.leader();
    client.write_until(Clock::now() + span / 3, clients_, value);
    const std::uint64_t writes = client.write_until(Clock::now() + span, clients_, value);
    std::vector<Duration> samples;
    for (const TimePoint end = Clock::now() + span / 3; samples.empty() || Clock::now() < end;) {
      const TimePoint start = Clock::now();
      client.lock_and_unlock();
      samples.push_back(Clock::now() - start);
    }
    return {static_cast<double>(writes) / seconds_,
            summarise_round_trips(samples).median_us / 1000};
  }

  nlohmann::ordered_json report(const char* system, std::vector<ConsensusFigures> runs) const {
    const auto median = [&](double ConsensusFigures::* figure) {
      std::ranges::sort(runs, {}, figure);
      return runs[runs.size() / 2].*figure;
    };
    const double writes = median(&ConsensusFigures::writes_per_second);
    const double lock = median(&ConsensusFigures::lock_ms);
    const double failover = median(&ConsensusFigures::failover_ms);
    if (!json_) fmt::print("{:<8}{:>12.0f}{:>22.2f}{:>26.0f}\n", system, writes, lock, failover);
    return {{"writes_per_second", writes},
            {"lock_and_unlock_ms", lock},
            {"failover_ms", failover},
            {"failover_worst_ms", runs.back().failover_ms}};
  }

  LoopbackGroup group_;
  std::string etcd_;
  std::int64_t clients_ = 64;
  std::int64_t size_ = 256;
  double seconds_ = 2;
  std::int64_t runs_ = 3;
  bool json_ = false;
};

const Registered<CoordinationBenchmark> coordination_bench(
    "bench coordination", "Measure RAFT's writes, locks and failover, with logs under TMPDIR");

}  // namespace
}  // namespace covey::tool
