#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "base/scratch_folder.h"
#include "bench/numbers.h"
#include "client/display.h"
#include "client/submission.h"
#include "demo/local_cluster.h"

namespace covey::tool {
namespace {

namespace fs = std::filesystem;

constexpr int demo_nodes = 3;
constexpr std::size_t demo_max_files = 5000;
constexpr std::uintmax_t demo_max_bytes = 500'000'000;
constexpr const char* demo_properties = R"(MaxThreads=2
process.checksum.steps=sha256
process.checksum.queue=2
process.checksum.recovery=resume
step.sha256.command=sha256sum
process.compress.bpml=compress.bpml
process.compress.queue=5
process.compress.recovery=resume
step.gzip.command=gzip -9 --no-name
process.nap.steps=sleep
process.nap.queue=8
process.nap.recovery=resume
step.sleep.command=sleep 1
)";
constexpr const char* demo_process = R"(<process name="compress">
  <rule name="small"><condition>DocumentLength &lt; 1000</condition></rule>
  <sequence>
    <operation name="measure"><participant name="GetDocumentInfoService"/></operation>
    <choice name="by size">
      <select>
        <case ref="small" activity="keep"/>
        <case ref="small" negative="true" activity="compress"/>
      </select>
      <assign name="keep" to="kept">true</assign>
      <operation name="compress"><participant name="gzip"/></operation>
    </choice>
  </sequence>
</process>
)";

/// Writes files of invented orders, which are the same in every run. Every tenth is small.
void write_sample_orders(const fs::path& folder) {
  std::minstd_rand random(1);
  create_directory(folder);
  for (int file = 1; file <= 150; ++file) {
    std::ofstream out(folder / fmt::format("orders-{:03}.csv", file));
    out << "order,customer,item,quantity,price\n";
    for (int line = 0; line < (file % 10 == 0 ? 3 : 6000); ++line) {
      out << file * 10'000 + line << ",C" << random() % 900 << ",SKU-" << random() % 5000 << ','
          << 1 + random() % 20 << ',' << random() % 300 << ".99\n";
    }
  }
}

/// Returns as many of the readable files under the folder as the demo's limits allow, and their
/// total size.
std::pair<std::vector<SubmittedFile>, std::uintmax_t> choose_files(const fs::path& folder) {
  if (!is_directory(folder)) throw ConfigError(folder.string() + " is not a folder");
  std::vector<SubmittedFile> files;
  std::uintmax_t bytes = 0;
  bool limited = false;
  for (const auto& entry :
       fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
    std::error_code not_a_file;
    const std::uintmax_t size = entry.file_size(not_a_file);
    if (not_a_file || access(entry.path().c_str(), R_OK) != 0) continue;
    limited |= files.size() == demo_max_files || bytes + size > demo_max_bytes;
    if (files.size() == demo_max_files) break;
    if (bytes + size > demo_max_bytes) continue;
    files.push_back({entry.path()});
    bytes += size;
  }
  if (limited) {
    fmt::print(stderr, "Some files are left out: the demo takes {} files and {} at most.\n",
               demo_max_files, format_bytes(demo_max_bytes));
  }
  if (files.empty()) throw ConfigError(folder.string() + " holds no file that the demo can take");
  std::ranges::sort(files, {}, &SubmittedFile::path);
  return {files, bytes};
}

std::string demo_bar(std::size_t part, std::size_t whole, const char* rest) {
  constexpr std::size_t width = 30;
  std::string bar;
  for (std::size_t cell = 0; cell < width; ++cell) bar += cell * whole < part * width ? "█" : rest;
  return bar;
}

class Demo : public Command {
 public:
  std::vector<Option> options() override {
    return {{"FOLDER", &folder_, "Its files are read, not changed (else sample files are made)"},
            {"--stay", &stay_, "Keep the cluster and its dashboard up until Ctrl-C"},
            {"--port", &port_, "The first of six ports; if they are taken, the next free ones"}};
  }

  int run() override {
    check_bench_range("--port", port_, 1024, 65530);
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    const StopSignal stop;
    // Closing the terminal stops the demo as SIGTERM does, so that it cleans up.
    std::signal(SIGHUP, [](int) { std::raise(SIGTERM); });
    const ScratchFolder scratch("demo");
    const fs::path folder = folder_.empty() ? scratch.path() / "orders" : fs::path(folder_);
    if (folder_.empty()) write_sample_orders(folder);
    std::tie(checksums_, bytes_) = choose_files(folder);
    archives_ = checksums_;
    std::ofstream(scratch.path() / "compress.bpml") << demo_process;

    fmt::print("Starting three nodes, each a process with two worker threads.\n");
    const LocalCluster cluster(scratch.path(), demo_properties, demo_nodes,
                               static_cast<int>(port_));
    if (!cluster.await_formation(stop)) return 1;
    for (int node = 0; node < demo_nodes; ++node) {
      fmt::print("  {}  pid {}  {}\n", LocalCluster::name(node), cluster.process_id(node),
                 cluster.url(node));
    }
    fmt::print("Dashboard: {}{}\n\n", cluster.url(0), stay_ ? "" : "  (--stay keeps it up)");

    const NodeClient first(cluster.url(0));
    const TimePoint start = Clock::now();
    if (!work(first, stop)) return 1;
    const bool whole = report(first, Clock::now() - start);
    if (stay_) linger(cluster, stop);
    return whole ? 0 : 1;
  }

 private:
  /// Submits the work and waits for it. Returns false if it was interrupted.
  bool work(const NodeClient& node, const StopSignal& stop) {
    const std::size_t total = 2 * checksums_.size();
    fmt::print("Submitting {} files ({}) to node1 alone, to be compressed and checksummed.\n",
               checksums_.size(), format_bytes(static_cast<std::int64_t>(bytes_)));
    submit_files(node, "compress", archives_);
    if (stop.requested()) return false;
    submit_files(node, "checksum", checksums_);

    const bool terminal = isatty(STDOUT_FILENO) != 0;
    std::size_t quarters = 0;
    const auto show_progress = [&](std::size_t done) {
      if (terminal || std::exchange(quarters, 4 * done / total) < 4 * done / total) {
        fmt::print("  {} {} of {}{}", demo_bar(done, total, "░"), done, total,
                   terminal ? "\r" : "\n");
        std::fflush(stdout);
      }
      return !stop.requested();
    };
    std::vector<SubmittedFile*> pending;
    for (std::size_t i = 0; i < archives_.size(); ++i) {
      pending.insert(pending.end(), {&checksums_[i], &archives_[i]});
    }
    await_files(node, pending, show_progress);
    fmt::print("{}", terminal ? "\n\n" : "\n");
    return !stop.requested();
  }

  /// Prints the results. Returns false if an instance did not complete.
  bool report(const NodeClient& node, Duration took) const {
    std::size_t failures = 0;
    for (const auto* files : {&checksums_, &archives_}) {
      for (const SubmittedFile& file : *files) {
        if (file.state == "completed") continue;
        fmt::print(stderr, "{}\n", printable(file.path + " is " + file.state + ": " + file.error));
        ++failures;
      }
    }
    if (failures > 0) return false;
    print_some_results(node);
    print_shares();
    print_branches(node);
    std::int64_t packed = 0;
    for (const SubmittedFile& file : archives_) packed += file.result_bytes;
    fmt::print(
        "\n{} instances in {}; {} became {}. The nodes shared them out with no dispatcher.\n",
        2 * archives_.size(), format_seconds(in_seconds(took)),
        format_bytes(static_cast<std::int64_t>(bytes_)), format_bytes(packed));
    return true;
  }

  void print_some_results(const NodeClient& node) const {
    constexpr std::size_t shown = 6;
    std::vector<TableRow> rows{{"FILE", "SHA-256", "ON", "COMPRESSED", "ON"}};
    const std::size_t stride = (archives_.size() + shown - 1) / shown;
    for (std::size_t i = 0; i < archives_.size(); i += stride) {
      std::string sum;
      node.download(fmt::format("instances/{}/result", checksums_[i].id), {},
                    [&](std::string_view piece) { sum += piece; });
      rows.push_back({fs::path(archives_[i].path).filename(), sum.substr(0, 16), checksums_[i].node,
                      format_bytes(archives_[i].result_bytes), archives_[i].node});
    }
    const std::size_t more = archives_.size() - (rows.size() - 1);
    fmt::print("{}{}\n", format_table(rows), more > 0 ? fmt::format("and {} more\n", more) : "");
  }

  void print_shares() const {
    std::vector<TableRow> rows{{"NODE", "CHECKSUMMED", "COMPRESSED", "SHARE"}};
    for (int node = 0; node < demo_nodes; ++node) {
      const std::string name = LocalCluster::name(node);
      const auto summed = std::ranges::count(checksums_, name, &SubmittedFile::node);
      const auto packed = std::ranges::count(archives_, name, &SubmittedFile::node);
      rows.push_back({name, std::to_string(summed), std::to_string(packed),
                      demo_bar(summed + packed, 2 * archives_.size(), "")});
    }
    fmt::print("{}", format_table(rows));
  }

  /// Counts what the instances' histories say of the process's choice.
  void print_branches(const NodeClient& node) const {
    std::map<std::string, int> counts;
    for (const SubmittedFile& file : archives_) {
      const Json instance = node.get(fmt::format("instances/{}", file.id));
      for (const Json& event : instance.at("history")) {
        if (event.at("outcome") == "chose") ++counts[event.at("detail")];
      }
    }
    fmt::print("\nThe BPML process 'compress' branches on each file's size. It chose:\n");
    for (const auto& [branch, count] : counts) fmt::print("  {:>4} times {}\n", count, branch);
  }

  static void linger(const LocalCluster& cluster, const StopSignal& stop) {
    fmt::print(
        "\nThe cluster stays up until Ctrl-C. Open {0} and submit 200 copies of\n"
        "'nap', then see what `kill -9 {1}` does to node3. In another terminal:\n"
        "  covey status --watch --node {0}\n",
        cluster.url(0), cluster.process_id(2));
    stop.wait();
  }

  std::string folder_;
  std::int64_t port_ = 7700;
  bool stay_ = false;
  std::vector<SubmittedFile> checksums_;
  std::vector<SubmittedFile> archives_;
  std::uintmax_t bytes_ = 0;
};

const Registered<Demo> demo_command("demo", "Watch three local nodes share out real work");

}  // namespace
}  // namespace covey::tool
