#include "protocols/failure/fd_sock.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "covey/error.h"
#include "group/failure.pb.h"
#include "protocols/codec.h"
#include "protocols/control.h"
#include "protocols/signals.h"
#include "stack/registry.h"
#include "stack/timer.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

constexpr const char* fd_sock_key = "FD_SOCK";
/// A dying process may still accept a connection or two before its listener closes.
constexpr int prompt_reconnects = 3;
constexpr Duration reconnect_pause = 1s;
constexpr int announcements = 5;
constexpr Duration announcement_pause = 30ms;

/// Each member watches the next one in the view. The connections carry no bytes, so there is
/// nothing on them to forge; what a watcher finds goes out through the stack, and everyone checks
/// it.
class FdSock final : public ControlProtocol {
 public:
  FdSock(Environment& environment, const Attributes& attributes)
      : ControlProtocol(environment), attributes_(attributes) {}

  void start() override;
  void handle_up(Batch&& batch) override;
  void notify_down(Event&& event) override;

 private:
  struct Neighbour {
    MemberId id{};
    std::unique_ptr<SideSocket> socket;
    bool was_connected = false;
    bool reported = false;
    int reconnects = 0;
  };
  struct Finding {
    bool was_connected = false;
    int announcements_left = announcements;
  };

  Endpoint advertised_endpoint() const;
  Endpoint port_of(MemberId member) const;
  std::unique_ptr<SideSocket> watch(MemberId member, std::function<void(WatchEvent)> report);
  void choose_neighbour();
  void connect_neighbour();
  void on_neighbour(WatchEvent event);
  void announce();
  void conclude(MemberId member, bool was_connected);

  const Attributes& attributes_;
  std::unique_ptr<SideSocket> listener_;
  std::shared_ptr<const View> view_;
  Neighbour neighbour_;
  std::set<MemberId> dead_;
  std::map<MemberId, Finding> findings_;
  std::map<MemberId, std::unique_ptr<SideSocket>> checks_;
  Timer reconnect_timer_{env(), [this] { connect_neighbour(); }};
  Timer announce_timer_{env(), [this] { announce(); }};
};

void FdSock::start() {
  const Endpoint& bound = stack().wire().bound;
  const std::string& transport = stack().resolved().layers.front().type->name;
  if (bound.empty() || transport == "SHARED_LOOPBACK") {
    return env().log(LogLevel::info,
                     fmt::format("ignored over {}; FD_ALL does its job", transport));
  }
  const auto offset = attributes_.integer("offset");
  const auto port = offset != 0 ? bound.port + offset : attributes_.integer("start_port");
  try {
    // Past the last port, as an ephemeral port plus the offset can be, any port will do.
    listener_ = stack().host().listen(bound.with_port(port <= UINT16_MAX ? port : 0),
                                      static_cast<int>(attributes_.integer("port_range")));
  } catch (const Error& error) {
    throw Error(fmt::format("FD_SOCK: {}; change start_port, offset or port_range", error.what()));
  }
  stack().advertise(fd_sock_key, encode(advertised_endpoint()));
}

Endpoint FdSock::advertised_endpoint() const {
  const auto external_port = static_cast<std::uint16_t>(attributes_.integer("external_port"));
  const std::uint16_t port = external_port != 0 ? external_port : listener_->endpoint().port;
  const std::string& address = attributes_.text("external_addr");
  return Endpoint::parse(address, port).value_or(stack().wire().advertised.with_port(port));
}

Endpoint FdSock::port_of(MemberId member) const {
  const Member* found = view_ && listener_ ? view_->find(member) : nullptr;
  if (found == nullptr || member == self_id() || dead_.contains(member)) return {};
  const auto entry = found->advertised.find(fd_sock_key);
  return entry != found->advertised.end() ? decode_endpoint(entry->second) : Endpoint{};
}

std::unique_ptr<SideSocket> FdSock::watch(MemberId member, std::function<void(WatchEvent)> report) {
  return stack().host().watch(stack().wire().bound, port_of(member),
                              [this, report = std::move(report)](WatchEvent event) {
                                stack().enter([report, event] { report(event); });
                              });
}

void FdSock::notify_down(Event&& event) {
  if (const auto* change = std::get_if<ViewChange>(&event)) {
    view_ = change->view;
    for (const auto& [member, reason] : view_->departed) {
      dead_.erase(member.id);
      findings_.erase(member.id);
      checks_.erase(member.id);
    }
    choose_neighbour();
  }
  env().pass_down(std::move(event));
}

void FdSock::choose_neighbour() {
  const auto& members = view_->members;
  const auto self = static_cast<std::size_t>(view_->find(self_id()) - members.data());
  MemberId next = everyone;
  for (std::size_t step = 1; step < members.size() && next == everyone; ++step) {
    const MemberId candidate = members[(self + step) % members.size()].id;
    if (!port_of(candidate).empty()) next = candidate;
  }
  if (next == neighbour_.id) return;
  neighbour_ = {next};
  connect_neighbour();
}

void FdSock::connect_neighbour() {
  reconnect_timer_.stop();
  if (neighbour_.id == everyone) return;
  neighbour_.socket = watch(neighbour_.id, [this](WatchEvent event) { on_neighbour(event); });
}

void FdSock::on_neighbour(WatchEvent event) {
  if (event == WatchEvent::connected) {
    neighbour_.was_connected = true;
    return;
  }
  if (event == WatchEvent::closed && neighbour_.reconnects++ < prompt_reconnects) {
    return connect_neighbour();
  }
  // A port that was never open may be behind a firewall: worth one suspicion, and no more.
  const bool news = neighbour_.was_connected || !neighbour_.reported;
  const bool was_connected = std::exchange(neighbour_.was_connected, false);
  neighbour_.reconnects = 0;
  reconnect_timer_.start(reconnect_pause);
  if (event != WatchEvent::refused || !news) return;
  neighbour_.reported = true;
  findings_[neighbour_.id] = {was_connected};
  announce();
  conclude(neighbour_.id, was_connected);
}

void FdSock::announce() {
  for (auto& [member, finding] : findings_) {
    wire::ClosedPort message;
    message.set_member(on_wire(member));
    message.set_was_connected(finding.was_connected);
    send_control(everyone, message);
    --finding.announcements_left;
  }
  std::erase_if(findings_, [](const auto& entry) { return entry.second.announcements_left == 0; });
  if (!findings_.empty()) announce_timer_.start(announcement_pause);
}

void FdSock::handle_up(Batch&& batch) {
  const auto header = pop_header(batch);
  if (!header) return env().pass_up(std::move(batch));
  wire::ClosedPort message;
  if (!parse(*header, message)) return;
  const MemberId member{message.member()};
  if (port_of(member).empty() || !view_->contains(batch.origin) || checks_.contains(member)) return;
  checks_[member] =
      watch(member, [this, member, proof = message.was_connected()](WatchEvent event) {
        checks_.erase(member);
        if (event == WatchEvent::refused) conclude(member, proof);
      });
}

void FdSock::conclude(MemberId member, bool was_connected) {
  if (!was_connected) return env().pass_up(Suspicion{member});
  if (!dead_.insert(member).second) return;
  env().pass_up(Signal{Failed{member, LeaveReason::crashed}});
  choose_neighbour();
}

void validate_fd_sock(const Attributes& attributes) {
  const std::string& address = attributes.text("external_addr");
  if (address.empty() || Endpoint::parse(address, 0)) return;
  throw ConfigError(fmt::format(
      "external_addr must be an IP address, not '{}'; leave it out to use the transport's",
      address));
}

Attribute port_attribute(const char* name, const char* default_value, const char* help) {
  return {name, AttributeType::integer, default_value, help, 0, UINT16_MAX};
}

}  // namespace

LayerType fd_sock_layer() {
  return {
      .name = "FD_SOCK",
      .summary = "Notices a dead process at once, by the closing of a TCP connection to it",
      .rank = Rank::fd_sock,
      .attributes =
          {port_attribute("start_port", "0", "The first port to try listening on; 0 for any"),
           port_attribute("offset", "0", "If not 0, start this far above the transport's port"),
           port_attribute("port_range", "50", "How many further ports to try"),
           {.name = "external_addr", .help = "The address outside a NAT, if not the transport's"},
           port_attribute("external_port", "0", "The port outside a NAT, if it differs")},
      .create = create_layer<FdSock>,
      .validate = validate_fd_sock};
}

}  // namespace covey
