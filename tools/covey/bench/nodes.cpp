#include "bench/nodes.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <thread>

namespace covey::tool {

NodeOptions bench_node_options(const std::string& store, const std::string& run, int number) {
  const int port = 20'000 + getpid() % 10'000;
  NodeOptions options;
  options.settings = {
      {"node.name", fmt::format("bench-{}-{}", run, number)},
      {"cluster.name", run},
      {"store.url", store},
      {"property_string",
       fmt::format("UDP(bind_addr=127.0.0.1;mcast_addr=239.255.7.7;mcast_port={};ip_ttl=0)", port)},
      {"distribution_property_string", "TCP(bind_addr=127.0.0.1)"}};
  return options;
}

void await_condition(const std::function<bool()>& condition) {
  for (const TimePoint deadline = Clock::now() + std::chrono::hours(1); !condition();) {
    if (Clock::now() > deadline) throw Error("the benchmark made no progress");
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

void await_active_nodes(const Node& node, int size) {
  await_condition([&] {
    const std::vector<NodeStatus> seen = node.status().nodes;
    return std::ranges::count(seen, NodeState::active, &NodeStatus::state) == size;
  });
}

ScratchStores::ScratchStores() {
  std::filesystem::create_directory(path_);
}

ScratchStores::~ScratchStores() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchStores::new_store() {
  return fmt::format("sqlite:{}/{}.db", path_, ++stores_);
}

}  // namespace covey::tool
