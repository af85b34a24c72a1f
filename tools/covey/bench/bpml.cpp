#include <fmt/core.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "bench/nodes.h"
#include "bench/numbers.h"
#include "command.h"

namespace covey::tool {
namespace {

constexpr std::int64_t bpml_batch = 1000;
constexpr const char* bench_order =
    R"(<order id="17"><partner>North</partner><amount>250</amount><item>A-100</item></order>)";

std::string bench_operation(const char* participant, const std::string& assigns) {
  return fmt::format(R"(<operation><participant name="{}"/>
    <output message="out"><assign to="." from="*"/>{}</output>
    <input message="in"><assign to="." from="*"/></input></operation>)",
                     participant, assigns);
}

std::string ten_operations() {
  const std::vector<std::pair<const char*, const char*>> operations{
      {"GetDocumentInfoService", ""},
      {"AssignService", R"x(<assign to="." from="DocToDOM(PrimaryDocument)"/>)x"},
      {"TimestampUtilService", R"(<assign to="format">yyyy-MM-dd</assign>)"},
      {"AssignService", R"(<assign to="total" from="order/amount * 1.2"/>)"},
      {"BPMetaDataInfoService", ""},
      {"AssignService", R"x(<assign to="reply/id" from="concat(order/@id, '-', time)"/>)x"},
      {"AssignService", R"x(<assign to="reply/kind" from="if(total > 100, 'large', 'small')"/>)x"},
      {"ReleaseService", R"(<assign to="TARGET">BPDATA | order</assign>)"},
      {"AssignService", R"x(<assign to="." from="DOMToDoc(reply, 'PrimaryDocument')"/>)x"},
      {"GetDocumentInfoService", R"(<assign to="DocumentName">reply.xml</assign>)"}};
  std::string text;
  for (const auto& [participant, assigns] : operations)
    text += bench_operation(participant, assigns);
  return text;
}

/// A figure of this process from the kernel's status, such as `Threads`.
double own_status(const std::string& name) {
  std::ifstream status("/proc/self/status");
  double value = 0;
  for (std::string word; status >> word && word != name + ":";) {
  }
  status >> value;
  return value;
}

class BpmlBenchmark : public Command {
 public:
  std::vector<Option> options() override {
    return {{"--store", &store_, "A scratch store; by default a temporary SQLite file"},
            {"--instances", &instances_, "How many run ten operations"},
            {"--sleepers", &sleepers_, "How many sleep at once"},
            {"--json", &json_, "Print JSON"}};
  }

  int run() override {
    check_bench_range("--instances", static_cast<double>(instances_), 10, 1e7);
    check_bench_range("--sleepers", static_cast<double>(sleepers_), 10, 1e7);
    ScratchStores folder;
    const std::string run = store::random_identity().substr(0, 8);
    NodeOptions options = bench_node_options(store_.empty() ? folder.new_store() : store_, run, 1);
    Node node(std::move(options));
    node.start();
    measure_sleepers(node, "bench-sleep-" + run);
    measure_rate(node, "bench-ten-" + run);
    if (json_) fmt::print("{}\n", figures_.dump());
    return 0;
  }

 private:
  static void deploy(Node& node, const std::string& name, const std::string& activities) {
    node.deploy({name, "<process><sequence>" + activities + "</sequence></process>"});
  }

  static std::uint64_t counter(const Node& node, const std::string& name) {
    const ClusterStatus status = node.status();
    if (status.counters.at("halted") > 0) throw Error("an instance of the benchmark has halted");
    return status.counters.at(name);
  }

  static void submit(Node& node, const std::string& process, std::int64_t count) {
    const Submission one{process, Bytes(bench_order)};
    for (std::int64_t left = count; left > 0; left -= bpml_batch)
      node.submit(std::vector(std::min(left, bpml_batch), one));
  }

  void measure_sleepers(Node& node, const std::string& process) {
    deploy(node, process,
           bench_operation("WaitService", R"(<assign to="WAIT_INTERVAL">600</assign>)"));
    submit(node, process, sleepers_);
    await_condition([&] { return std::cmp_greater_equal(counter(node, "slept"), sleepers_); });
    report("sleeping_megabytes",
           fmt::format("MB of memory in all, with {} instances asleep", sleepers_),
           own_status("VmRSS") / 1000);
    report("sleeping_threads", "threads in all", own_status("Threads"));
    report("sleeping_in_memory", "of these instances in memory",
           static_cast<double>(node.status().in_memory));
  }

  void measure_rate(Node& node, const std::string& process) {
    deploy(node, process, ten_operations());
    const TimePoint began = Clock::now();
    submit(node, process, instances_);
    await_condition([&] { return std::cmp_greater_equal(counter(node, "completed"), instances_); });
    report("per_second", "instances of ten operations a second meanwhile, each step saved",
           static_cast<double>(instances_) / in_seconds(Clock::now() - began));
  }

  void report(const std::string& key, const std::string& meaning, double value) {
    figures_[key] = value;
    if (!json_) fmt::print("{:>10.1f}  {}\n", value, meaning);
    std::fflush(stdout);
  }

  std::string store_;
  std::int64_t instances_ = 10'000;
  std::int64_t sleepers_ = 100'000;
  bool json_ = false;
  nlohmann::ordered_json figures_;
};

const Registered<BpmlBenchmark> bench_bpml(
    "bench bpml", "Measure the rate of BPML processes, and what sleeping ones cost");

}  // namespace
}  // namespace covey::tool
