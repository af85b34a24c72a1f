#include "bench/loopback_group.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <thread>

#include "bench/bare_sockets.h"
#include "bench/numbers.h"
#include "channel/layers.h"
#include "stack/resolve.h"

namespace covey::tool {

std::vector<Option> LoopbackGroup::options() {
  return {{"--transport", &transport_, "tcp or udp"},
          {"--mtu", &mtu_, "The largest UDP datagram, headers included"},
          {"--layers", &layers_, "Layers to add, such as ENCRYPT(key_file=K) or DISCARD(up=0.01)"},
          {"--stack", &stack_,
           "A whole stack of your own; ${bench.port} is the member's port, ${bench.hosts} all"},
          {"-D", &variables_, "Set a ${name} of the stack"}};
}

void LoopbackGroup::prepare(std::size_t members) {
  if (transport_ != "tcp" && transport_ != "udp") {
    throw ConfigError(fmt::format("--transport must be tcp or udp, not {}", transport_));
  }
  check_bench_range("--mtu", static_cast<double>(mtu_), 576, 65'535);
  ports_ = free_ports(members + 1, udp());
  cluster_ = fmt::format("bench-{:08x}", std::random_device()());
  // The stack is resolved here so that a wrong one is reported once, rather than by every member.
  const ChannelOptions first = member(0);
  const ResolvedStack resolved = resolve_stack(first.stack, builtin_registry(), first.variables);
  transport_ = resolved.layers.front().type->name == "UDP" ? "udp" : "tcp";
  if (udp()) mtu_ = resolved.layers.front().attributes.integer("mtu");
}

ChannelOptions LoopbackGroup::member(std::size_t index) const {
  ChannelOptions options{stack_, cluster_, fmt::format("member{}", index + 1)};
  if (stack_.empty()) {
    options.stack = udp() ? fmt::format(
                                "UDP(bind_addr=127.0.0.1;mcast_addr={};mcast_port={};"
                                "ip_ttl=0;mtu={}):PING:FD_SOCK",
                                bench_multicast_address, ports_.back(), mtu_)
                          : "TCP(bind_addr=127.0.0.1;bind_port=${bench.port};port_range=0)"
                            ":TCPPING(initial_hosts=${bench.hosts};port_range=0):FD_SOCK";
  }
  if (!layers_.empty()) options.stack += ":" + layers_;
  options.variables = variables_;
  options.variables["bench.port"] = std::to_string(ports_[index]);
  std::string& hosts = options.variables["bench.hosts"];
  for (std::size_t i = 0; i + 1 < ports_.size(); ++i) {
    hosts += fmt::format("{}127.0.0.1[{}]", i == 0 ? "" : ",", ports_[i]);
  }
  options.log = [name = options.name](LogLevel level, std::string_view text) {
    if (level == LogLevel::error) fmt::print(stderr, "{}: {}\n", name, text);
  };
  return options;
}

std::size_t LoopbackGroup::datagram_bytes() const {
  constexpr std::int64_t ip_and_udp_headers = 28;
  return static_cast<std::size_t>(mtu_ - ip_and_udp_headers);
}

void join_whole_group(Channel& channel, std::size_t members) {
  const TimePoint deadline = Clock::now() + std::chrono::minutes(1);
  channel.connect();
  while (channel.view()->members.size() < members) {
    if (Clock::now() > deadline) throw Error("the members did not find each other in a minute");
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

}  // namespace covey::tool
