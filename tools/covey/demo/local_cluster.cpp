#include "demo/local_cluster.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <netinet/in.h>
#include <poll.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "client/node_client.h"
#include "config/text.h"

namespace covey::tool {
namespace {

bool is_free_port(int port) {
  const OwnedDescriptor probe(checked(socket(AF_INET, SOCK_STREAM, 0), "socket"));
  const int yes = 1;
  setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  return bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

int find_free_ports(int first, int count) {
  for (int port = first, run = 0; port <= UINT16_MAX; ++port) {
    run = is_free_port(port) ? run + 1 : 0;
    if (run == count) return port - count + 1;
  }
  throw Error(fmt::format("there are no {} free ports in a row from {} on", count, first));
}

}  // namespace

LocalCluster::LocalCluster(std::filesystem::path folder, const std::string& properties, int size,
                           int port)
    : folder_(std::move(folder)), port_(find_free_ports(port, 2 * size)) {
  // The cluster has a multicast port of its own, so that no other cluster on this host logs
  // warnings about its traffic.
  std::ofstream(folder_ / "node.properties") << properties << "multicastBasePort=" << port_ << "\n";
  for (int node = 0; node < size; ++node) start(node);
}

void LocalCluster::start(int node) {
  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  const std::string name_key = "node.name=" + name(node);
  const std::string port_key = fmt::format("node.basePort={}", port_ + 2 * node);
  nodes_.push_back(std::make_unique<ChildProcess>([&](const ProcessLink& link) {
    link.send(getpid());
    // In a session of its own, the node does not receive the Ctrl-C that is meant for the demo.
    setsid();
    checked(chdir(folder_.c_str()), "chdir");
    const int log = checked(creat((name(node) + ".log").c_str(), 0600), "creat");
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    checked(execl(program.c_str(), "covey", "node", "--config", "node.properties", "-D",
                  name_key.c_str(), "-D", port_key.c_str(), nullptr),
            "exec");
  }));
  ids_.push_back(nodes_.back()->link().receive<pid_t>());
}

std::string LocalCluster::url(int node) const {
  return fmt::format("http://127.0.0.1:{}", port_ + 2 * node);
}

bool LocalCluster::is_formed(int node) const {
  pollfd exited{nodes_.at(node)->link().descriptor(), POLLIN};
  if (poll(&exited, 1, 0) > 0) {
    throw Error(fmt::format("{} did not start:\n{}", name(node),
                            config::read_text_file(folder_ / (name(node) + ".log"), 1 << 20)));
  }
  try {
    const Json status = NodeClient(url(node)).get("status");
    const auto active = [](const Json& each) { return each.at("state") == "active"; };
    const Json& seen = status.at("nodes");
    return status.at("ready").get<bool>() &&
           std::count_if(seen.begin(), seen.end(), active) == size();
  } catch (const NodeUnavailable&) {
    return false;
  }
}

bool LocalCluster::await_formation(const StopSignal& stop) const {
  const TimePoint deadline = Clock::now() + std::chrono::seconds(60);
  while (!stop.wait_for(std::chrono::milliseconds(50))) {
    int formed = 0;
    for (int node = 0; node < size(); ++node) formed += is_formed(node) ? 1 : 0;
    if (formed == size()) return true;
    if (Clock::now() > deadline) {
      throw Error("the nodes did not find each other; covey doctor tells why");
    }
  }
  return false;
}

}  // namespace covey::tool
