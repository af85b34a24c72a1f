#include "protocols/failure/fd_sock.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "covey/error.h"
#include "group/failure.pb.h"
#include "protocols/codec.h"
#include "protocols/control.h"
#include "protocols/failure/socket_watch.h"
#include "stack/indexed_view.h"
#include "stack/registry.h"
#include "stack/signals.h"
#include "stack/timer.h"
#include "stack/wire_layers.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

using Evidence = SocketWatch::Evidence;

constexpr const char* fd_sock_key = "FD_SOCK";
constexpr int announcements = 5;
constexpr Duration announcement_pause = 30ms;
/// This many members at the front of the view, which would become coordinator next, each watch all
/// the members before them.
constexpr std::size_t watching_successors = 2;
/// When a member need no longer be watched, its watch is kept for one to two of these periods, so
/// that its new watcher has time to connect. An accepted connection must be claimed within the same
/// time.
constexpr Duration tidying_interval = 3s;

/// Each member watches the next one in the view. What a watcher finds goes out through the stack,
/// and everyone checks it. In a large view it goes only to those who may make the next view.
///
/// Anyone on the path can forge the end of a connection. So where the stack authenticates its
/// frames, a member has crashed only if it also fails to answer through the stack.
class FdSock final : public ControlProtocol {
 public:
  FdSock(Environment& environment, const Attributes& attributes)
      : ControlProtocol(environment), attributes_(attributes) {}

  void start() override;
  void handle_up(Batch&& batch) override;
  void notify_down(Event&& event) override;

 private:
  struct Watch {
    std::unique_ptr<SocketWatch> socket;
    int tidyings_unwanted = 0;
  };
  struct Finding {
    Evidence evidence{};
    int announcements_left = announcements;
  };

  Endpoint advertised_endpoint() const;
  Endpoint port_of(MemberId member) const;
  std::vector<MemberId> watchable_from(std::size_t position, std::size_t most) const;
  std::set<MemberId> members_to_watch() const;
  void open_watches(bool new_view);
  void tidy();
  void on_lost(MemberId member, Evidence evidence);
  void announce();
  void check(MemberId member, Evidence evidence);
  void conclude(MemberId member, Evidence evidence);

  const Attributes& attributes_;
  bool authenticated_ = false;
  std::unique_ptr<SideListener> listener_;
  std::shared_ptr<const IndexedView> view_;
  std::map<MemberId, Watch> watches_;
  std::set<MemberId> dead_;
  std::map<MemberId, Finding> findings_;
  std::map<MemberId, std::unique_ptr<SideSocket>> checks_;
  Timer tidy_timer_{env(), [this] { tidy(); }};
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
  // An ephemeral port plus the offset can exceed the highest port number.
  if (port > UINT16_MAX) {
    env().log(LogLevel::warning, "offset is ignored, as it leads past the last port");
  }
  try {
    listener_ = stack().host().listen(bound.with_port(port <= UINT16_MAX ? port : 0),
                                      static_cast<int>(attributes_.integer("port_range")));
  } catch (const Error& error) {
    throw Error(fmt::format("FD_SOCK: {}; change start_port, offset or port_range", error.what()));
  }
  authenticated_ = stack().wire().tls || is_sealed(stack().resolved());
  stack().advertise(fd_sock_key, encode(advertised_endpoint()));
}

Endpoint FdSock::advertised_endpoint() const {
  const auto external_port = static_cast<std::uint16_t>(attributes_.integer("external_port"));
  const std::uint16_t port = external_port != 0 ? external_port : listener_->endpoint().port;
  const std::string& address = attributes_.text("external_addr");
  const Endpoint& bound = stack().wire().bound;
  return (address.empty() ? stack().wire().advertised
                          : stack().host().external_address(address, bound))
      .with_port(port);
}

Endpoint FdSock::port_of(MemberId member) const {
  const Member* found = view_ && listener_ ? view_->find(member) : nullptr;
  if (found == nullptr || member == self_id() || dead_.contains(member)) return {};
  const auto entry = found->advertised.find(fd_sock_key);
  return entry != found->advertised.end() ? decode_endpoint(entry->second) : Endpoint{};
}

void FdSock::notify_down(Event&& event) {
  if (const auto* change = std::get_if<ViewChange>(&event); change != nullptr && listener_) {
    view_ = IndexedView::of(*change);
    for (const auto& [member, reason] : view_->view().departed) {
      watches_.erase(member.id);
      dead_.erase(member.id);
      findings_.erase(member.id);
      checks_.erase(member.id);
    }
    open_watches(true);
    if (!tidy_timer_.running()) tidy_timer_.start(tidying_interval);
  }
  env().pass_down(std::move(event));
}

/// Returns up to `most` members that can be watched, going round the view from that position.
std::vector<MemberId> FdSock::watchable_from(std::size_t position, std::size_t most) const {
  std::vector<MemberId> found;
  for (std::size_t i = 0; i < view_->size() && found.size() < most; ++i) {
    const Member& member = view_->members()[(position + i) % view_->size()];
    if (member.advertised.contains(fd_sock_key) && !dead_.contains(member.id)) {
      found.push_back(member.id);
    }
  }
  return found;
}

std::set<MemberId> FdSock::members_to_watch() const {
  const std::vector<MemberId> next = watchable_from(view_->position(self_id()).value_or(0) + 1, 1);
  std::set<MemberId> wanted(next.begin(), next.end());
  const std::vector<MemberId> front = watchable_from(0, watching_successors + 1);
  const auto self = std::ranges::find(front, self_id());
  if (self != front.end()) wanted.insert(front.begin(), self);
  wanted.erase(self_id());
  return wanted;
}

void FdSock::open_watches(bool new_view) {
  for (const MemberId member : members_to_watch()) {
    Watch& watch = watches_[member];
    watch.tidyings_unwanted = 0;
    if (watch.socket) continue;
    SocketWatch::Handlers handlers{.lost = std::bind_front(&FdSock::on_lost, this, member)};
    if (has_feature(*view_->find(member), Feature::socket_claims) &&
        has_feature(env().self(), Feature::socket_claims)) {
      handlers.claim = [this, member](std::uint64_t token) {
        wire::SocketWatch message;
        message.set_claim(token);
        send_control(member, message);
      };
    }
    const bool took_part =
        member == view_->id().creator || std::ranges::count(view_->view().joined, member) > 0;
    watch.socket = std::make_unique<SocketWatch>(stack(), port_of(member), new_view && took_part,
                                                 std::move(handlers));
  }
}

void FdSock::tidy() {
  tidy_timer_.start(tidying_interval);
  const std::set<MemberId> wanted = members_to_watch();
  for (auto& [member, watch] : watches_) watch.tidyings_unwanted += wanted.contains(member) ? 0 : 1;
  std::erase_if(watches_, [](const auto& entry) { return entry.second.tidyings_unwanted > 1; });
  if (view_->has(Feature::socket_claims)) listener_->close_unclaimed();
}

void FdSock::on_lost(MemberId member, Evidence evidence) {
  // In a large view, weak evidence would only make one more view ahead of FD_ALL's verdict.
  if (dead_.contains(member) || (evidence == Evidence::none && view_->large())) return;
  findings_[member] = {evidence};
  announce();
  conclude(member, evidence);
}

void FdSock::announce() {
  const std::vector<MemberId> addressees =
      view_->large() ? watchable_from(0, watching_successors + 1) : std::vector<MemberId>{everyone};
  for (auto& [member, finding] : findings_) {
    wire::SocketWatch message;
    message.set_member(on_wire(member));
    message.set_was_connected(finding.evidence == Evidence::was_connected);
    message.set_was_alive(finding.evidence == Evidence::was_alive);
    for (const MemberId to : addressees) {
      if (to != self_id() && to != member) send_control(to, message);
    }
    --finding.announcements_left;
  }
  std::erase_if(findings_, [](const auto& entry) { return entry.second.announcements_left == 0; });
  if (!findings_.empty()) announce_timer_.start(announcement_pause);
}

void FdSock::handle_up(Batch&& batch) {
  const auto header = pop_header(batch);
  if (!header) return env().pass_up(std::move(batch));
  wire::SocketWatch message;
  if (!parse(*header, message) || !listener_) return;
  // The watcher may install the view that contains both members before this member does.
  if (message.claim() != 0 && listener_->claim(message.claim())) {
    wire::SocketWatch answer;
    answer.set_confirm(message.claim());
    return send_control(batch.origin, answer, batch.endpoint);
  }
  if (const auto watch = watches_.find(batch.origin);
      watch != watches_.end() && message.confirm() != 0) {
    return watch->second.socket->confirm(message.confirm());
  }
  const MemberId member{message.member()};
  if (port_of(member).empty() || !view_->contains(batch.origin)) return;
  if (message.was_connected()) return check(member, Evidence::was_connected);
  // An open port does not prove that the member lives, because another process may hold it.
  message.was_alive() ? check(member, Evidence::was_alive) : conclude(member, Evidence::none);
}

void FdSock::check(MemberId member, Evidence evidence) {
  if (checks_.contains(member)) return;
  const auto report = [this, member, evidence](WatchEvent event) {
    stack().enter([this, member, evidence, event] {
      if (checks_.erase(member) > 0 && event == WatchEvent::refused) conclude(member, evidence);
    });
  };
  checks_[member] = stack().host().watch(stack().wire().bound, port_of(member), 0, report);
}

void FdSock::conclude(MemberId member, Evidence evidence) {
  if (evidence == Evidence::none) return env().pass_up(Suspicion{member});
  if (evidence == Evidence::was_alive || authenticated_) {
    return env().pass_up(builtin_signal(PortClosed{member, evidence == Evidence::was_connected}));
  }
  if (!dead_.insert(member).second) return;
  env().pass_up(builtin_signal(Failed{member, LeaveReason::crashed}));
  open_watches(false);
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
           port_attribute(
               "offset", "0",
               "If not 0, start this far above the transport's port; 100 under the name FD_SOCK2"),
           port_attribute("port_range", "50", "How many further ports to try"),
           {.name = "external_addr", .help = "The address outside a NAT, if not the transport's"},
           port_attribute("external_port", "0", "The port outside a NAT, if it differs")},
      .create = create_layer<FdSock>};
}

}  // namespace covey
