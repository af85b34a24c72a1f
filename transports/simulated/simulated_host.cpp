#include "simulated/simulated_host.h"

#include <fmt/core.h>

#include <algorithm>

#include "covey/error.h"

namespace covey::sim {
namespace {

constexpr std::size_t ip_and_udp_header_bytes = 28;
constexpr std::size_t stream_frame_bytes = 65536;
constexpr Duration connect_timeout = std::chrono::seconds(1);

class SimulatedWire final : public Wire {
 public:
  SimulatedWire(Network& network, Port port)
      : network_(network), port_(std::make_shared<Port>(std::move(port))) {
    network_.open(port_);
  }
  ~SimulatedWire() override { network_.close(*port_); }

  const WireInfo& info() const override { return port_->info; }
  void send(const Endpoint& to, MemberId member, Frame frame) override {
    if (frame.datagram_bytes == 0)
      return network_.send(*port_, to, member, joined(std::move(frame)));
    frame.split([&](const Frame& datagram) { network_.send(*port_, to, member, datagram.body); });
  }
  void multicast(Frame frame) override {
    if (frame.datagram_bytes == 0) return network_.multicast(*port_, joined(std::move(frame)));
    frame.split([&](const Frame& datagram) { network_.multicast(*port_, datagram.body); });
  }

 private:
  static Bytes joined(Frame frame) {
    return Bytes(std::move(frame.head.append(frame.body.view())));
  }

  Network& network_;
  std::shared_ptr<Port> port_;
};

class SimulatedListener final : public SideListener {
 public:
  SimulatedListener(Network& network, Machine machine, const Endpoint& endpoint)
      : network_(network), endpoint_(endpoint) {
    network_.listeners()[endpoint_] = {machine};
  }
  ~SimulatedListener() override {
    const auto listener = network_.listeners().extract(endpoint_);
    for (const auto& connection : listener.mapped().connections) connection.on_close();
  }

  Endpoint endpoint() const override { return endpoint_; }

  bool claim(std::uint64_t token) override {
    const auto found = std::ranges::find(connections(), token, &Listener::Connection::token);
    if (found != connections().end()) found->claimed = true;
    return found != connections().end();
  }

  void close_unclaimed() override {
    std::erase_if(connections(), [](const Listener::Connection& connection) {
      if (connection.claimed || !connection.overdue) return false;
      connection.on_close();
      return true;
    });
    for (auto& connection : connections()) connection.overdue = true;
  }

 private:
  std::vector<Listener::Connection>& connections() {
    return network_.listeners().at(endpoint_).connections;
  }

  Network& network_;
  Endpoint endpoint_;
};

class SimulatedWatch final : public SideSocket {
 public:
  using Report = std::function<void(WatchEvent)>;

  SimulatedWatch(Network& network, Machine machine, const std::shared_ptr<Process>& process,
                 const Endpoint& peer, std::uint64_t token, Report report)
      : machine_(machine), report_(std::make_shared<Report>(std::move(report))) {
    const Machine remote = (peer.address[2] << 8 | peer.address[3]) - 1;
    const Duration delay = network.conditions(machine).delay;
    const auto tell = [&network, process, weak = std::weak_ptr(report_)](WatchEvent event,
                                                                         Duration after) {
      network.timeline().after(after, process, [weak, event] {
        if (const auto open = weak.lock()) (*open)(event);
      });
    };
    const auto listener = network.listeners().find(peer);
    if (!network.connects(machine, remote)) {
      tell(WatchEvent::unreachable, connect_timeout);
    } else if (listener == network.listeners().end()) {
      tell(WatchEvent::refused, 2 * delay);
    } else {
      tell(WatchEvent::connected, 2 * delay);
      listener->second.connections.push_back({token, [&network, machine, remote, tell, delay] {
                                                if (network.connects(machine, remote))
                                                  tell(WatchEvent::closed, 2 * delay);
                                              }});
    }
  }

  Endpoint endpoint() const override { return address_of(machine_); }

 private:
  Machine machine_;
  std::shared_ptr<Report> report_;
};

}  // namespace

SimulatedHost::~SimulatedHost() {
  process_->alive = false;
  process_->overdue.clear();
}

void SimulatedHost::set_clock_rate(double rate) {
  clock_rate_ = rate;
  drifting_since_ = timeline().now();
}

TimePoint SimulatedHost::now() const {
  if (clock_rate_ == 1) return timeline().now();
  return drifting_since_ +
         std::chrono::floor<Duration>((timeline().now() - drifting_since_) * clock_rate_);
}

TimePoint SimulatedHost::true_time(TimePoint shown) const {
  if (clock_rate_ == 1) return shown;
  return drifting_since_ + std::chrono::ceil<Duration>((shown - drifting_since_) / clock_rate_);
}

TimerId SimulatedHost::start_timer(Duration delay, std::function<void()> action) {
  // The extra nanosecond keeps rounding from making a timer early.
  if (clock_rate_ != 1 && delay > Duration{}) {
    delay = std::chrono::ceil<Duration>(delay / clock_rate_) + Duration(1);
  }
  const TimerId timer{++last_timer_};
  timers_.insert(timer);
  timeline().after(delay, process_, [this, timer, action = std::move(action)] {
    if (timers_.erase(timer) > 0) action();
  });
  return timer;
}

void SimulatedHost::resolve(const HostPort& host, std::function<void(std::vector<Endpoint>)> done) {
  std::vector<Endpoint> found;
  if (const auto literal = Endpoint::parse(host.host, host.port)) found = {*literal};
  if (network_.names.contains(host.host))
    found = {address_of(network_.names[host.host], host.port)};
  timeline().after(network_.lookup_time, process_,
                   [done = std::move(done), found] { done(found); });
}

void SimulatedHost::run_off_loop(std::function<void()> job, std::function<void()> done) {
  timeline().after(
      longest_job_ > Duration{} ? timeline().up_to(longest_job_) : std::chrono::milliseconds(1),
      process_, [job = std::move(job), done = std::move(done)] {
        job();
        done();
      });
}

std::shared_ptr<const IndexedView> SimulatedHost::share_view(const ViewId& previous,
                                                             const ViewId& next,
                                                             const MakeView& make) {
  if (!network_.shared_views) return make();
  std::weak_ptr<const IndexedView>& shared = (*network_.shared_views)[{previous, next}];
  auto view = shared.lock();
  if (!view) shared = view = make();
  return view;
}

Endpoint SimulatedHost::free_endpoint(std::int64_t first, std::int64_t range) {
  if (first == 0) return free_endpoint(32768 + static_cast<int>(timeline().below(20000)), 1000);
  for (auto port = first; port <= first + range; ++port) {
    const Endpoint endpoint = address_of(machine_, static_cast<std::uint16_t>(port));
    if (network_.is_free(endpoint)) return endpoint;
  }
  throw Error(fmt::format("ports {} to {} are in use", first, first + range));
}

std::unique_ptr<Wire> SimulatedHost::open_wire(const ResolvedLayer& transport,
                                               Environment& environment, WireReceiver& receiver) {
  const std::string& kind = transport.type->name;
  const Attributes& attributes = transport.attributes;
  Port port{machine_, process_, &receiver, environment.self().id, kind};
  port.info = {.max_frame = stream_frame_bytes, .multicast = kind != "TCP", .lossy = kind == "UDP"};
  if (kind == "UDP" || kind == "TCP") {
    port.info.bound =
        free_endpoint(attributes.integer("bind_port"), attributes.integer("port_range"));
    port.info.advertised = port.info.bound;
  }
  if (kind == "UDP") {
    port.group =
        fmt::format("{}[{}]", attributes.text("mcast_addr"), attributes.integer("mcast_port"));
    port.info.max_frame = attributes.size("mtu") - ip_and_udp_header_bytes;
    port.info.multicast = attributes.boolean("ip_mcast");
  }
  return std::make_unique<SimulatedWire>(network_, std::move(port));
}

std::unique_ptr<SideListener> SimulatedHost::listen(const Endpoint& first, int range) {
  return std::make_unique<SimulatedListener>(network_, machine_, free_endpoint(first.port, range));
}

std::unique_ptr<SideSocket> SimulatedHost::watch(const Endpoint& /*local*/, const Endpoint& peer,
                                                 std::uint64_t token,
                                                 std::function<void(WatchEvent)> report) {
  return std::make_unique<SimulatedWatch>(network_, machine_, process_, peer, token,
                                          std::move(report));
}

}  // namespace covey::sim
