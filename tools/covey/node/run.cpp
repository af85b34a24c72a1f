#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <thread>

#include "covey/http.h"
#include "covey/node.h"
#include "descriptor_limit.h"
#include "key_source.h"
#include "log.h"
#include "stop_signal.h"

namespace covey::tool {
namespace {

/// Each running command step holds six file descriptors, so the usual limit of 1,024 would make
/// steps fail from 170 threads on.
constexpr rlim_t node_descriptors = 65'536;
constexpr Duration hangup_check_interval = std::chrono::milliseconds(100);

/// By default these thresholds rise with the largest block that was freed. Each thread's heap then
/// keeps up to 64 MB at its end, which `malloc_trim` does not give back.
void fix_allocator_thresholds() {
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 1 << 20);
}

std::atomic<bool> hung_up = false;

/// Drains the node when the stop signal comes, even if the node is still starting. Until then,
/// SIGHUP reloads its processes.
class NodeSignals {
 public:
  NodeSignals(Node& node, const HttpApi& api, StopSignal& signal, const LogSink& log)
      : signal_(signal), thread_([this, &node, &api, &log] {
          while (!signal_.wait_for(hangup_check_interval)) {
            if (hung_up.exchange(false)) reload(api, log);
          }
          if (!cancelled_) node.drain();
        }) {}
  ~NodeSignals() {
    cancelled_ = true;
    signal_.request();
    thread_.join();
  }
  NodeSignals(const NodeSignals&) = delete;
  NodeSignals& operator=(const NodeSignals&) = delete;

 private:
  static void reload(const HttpApi& api, const LogSink& log) {
    try {
      api.reload("SIGHUP");
    } catch (const std::exception& error) {
      log(LogLevel::error, std::string("reloading: ") + error.what());
    }
  }

  StopSignal& signal_;
  std::atomic<bool> cancelled_{false};
  std::thread thread_;
};

class RunNode : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = source_.options();
    all.push_back({"--log-format", &log_format_, "text or json; COVEY_LOG_FORMAT is tried next"});
    return all;
  }

  int run() override {
    raise_descriptor_limit(node_descriptors);
    fix_allocator_thresholds();
    // A plug-in that writes to a closed socket must not end the node.
    std::signal(SIGPIPE, SIG_IGN);
    StopSignal stop;
    std::signal(SIGHUP, [](int) { hung_up = true; });
    const LogSink log = stderr_log(LogLevel::info, log_format_);
    // This path leads to the running program even after an upgrade has replaced its file.
    const char* const self = "/proc/self/exe";
    Node node({.config = source_.paths, .settings = source_.defines, .log = log, .tool = self});
    const HttpApi api(node, log);
    const NodeSignals signals(node, api, stop, log);
    node.start();
    node.wait_stopped();
    log(LogLevel::info, "stopped");
    return 0;
  }

 private:
  KeySource source_;
  std::string log_format_;
};

const Registered<RunNode> run_node("node",
                                   "Run a node; SIGTERM drains it, SIGHUP reloads its processes");

}  // namespace
}  // namespace covey::tool
