#include "transports/tunnel/router.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/byte_order.h"
#include "config/text.h"
#include "group/link.pb.h"
#include "transports/tunnel/tunnel_format.h"

namespace covey {

using namespace std::chrono_literals;

struct Router::Client final : StreamOwner {
  Client(Router& owner, Group& joined, std::unique_ptr<Stream> connection, const Hello& hello)
      : router(owner),
        group(joined),
        id(hello.id),
        on_tcp(!hello.endpoint.empty()),
        stream(std::move(connection)),
        interval(std::clamp<Duration>(hello.heartbeat_interval, 10ms, 10min)),
        silence(interval, std::min<Duration>(hello.heartbeat_timeout, 1h)),
        next_beat(owner.loop_) {
    stream->hand_to(*this);
  }

  void received(Stream& /*stream*/, Bytes frame) override { router.route(*this, frame); }

  void closed(Stream& /*stream*/, const std::string& fault) override {
    router.remove(*this, fault.empty() ? "its connection ended" : fault);
  }

  Router& router;
  Group& group;
  MemberId id;
  bool on_tcp;  ///< It uses the router only to reach the members on TUNNEL.
  std::unique_ptr<Stream> stream;
  Duration interval;
  tunnel::SilenceDetector silence;
  Alarm next_beat;
  std::size_t accounted_bytes = 0;  ///< Its share of `queued_bytes_`.
  bool roster_due = true;
  bool overflowed = false;
};

struct Router::Group {
  Group(Host& host, std::string named) : name(std::move(named)), announce(host) {}

  std::string name;
  std::map<MemberId, Client> clients;
  std::size_t clients_on_tcp = 0;
  Bytes roster;  ///< Empty when it must be made anew.
  Alarm announce;
};

namespace {

StreamOptions router_options(Loop& loop, const RouterSettings& settings, const LogSink& log) {
  // Heartbeats, at the interval that each client asked for, find dead connections sooner.
  StreamOptions options{.handshake_timeout = settings.handshake_timeout,
                        .ack_timeout = 1min,
                        .queue_bytes = settings.queue_bytes};
  if (settings.tls) options.tls = std::make_shared<TlsCredentials>(loop, *settings.tls, log);
  return options;
}

std::string client_name(MemberId id, const std::string& group) {
  return fmt::format("client {:016x} of group \"{}\"", static_cast<std::uint64_t>(id),
                     config::excerpt(group));
}

}  // namespace

Router::Router(Loop& loop, RouterSettings settings, LogSink log)
    : loop_(loop),
      settings_(std::move(settings)),
      log_(log ? std::move(log) : [](LogLevel, std::string_view) {}),
      options_(router_options(loop, settings_, log_)),
      acceptor_(
          loop, options_, bind_in_range(loop, SOCK_STREAM, scoped(settings_.bind), 0, "port"),
          {.role = Hello::Role::router},
          [this](std::unique_ptr<Stream> stream, const Hello& hello) {
            admit(std::move(stream), hello);
          },
          [this](const Endpoint& peer, const std::string& reason) {
            refuse(peer.host(), reason);
          }) {}

Router::~Router() = default;

void Router::admit(std::unique_ptr<Stream> stream, const Hello& hello) {
  if (const auto known = groups_.find(hello.group); known != groups_.end()) {
    const auto earlier = known->second->clients.find(hello.id);
    if (earlier != known->second->clients.end()) remove(earlier->second, "it connected again");
  }
  if (counters_.clients >= settings_.max_clients) {
    return refuse(client_name(hello.id, hello.group),
                  fmt::format("the limit of {} clients is reached", settings_.max_clients));
  }
  auto& group = groups_[hello.group];
  if (!group) {
    group = std::make_unique<Group>(loop_, hello.group);
    if (Group* other = other_transport_of(hello.group)) roster_changed(*other);
  }
  Client& client =
      group->clients.try_emplace(hello.id, *this, *group, std::move(stream), hello).first->second;
  ++counters_.clients;
  if (client.on_tcp) ++group->clients_on_tcp;
  log_(LogLevel::info, client_name(client.id, group->name) + " has joined");
  roster_changed(*group);
  beat(client);
}

void Router::refuse(std::string_view who, std::string_view reason) {
  ++counters_.refused;
  if (!refusal_warning_.allow(loop_.now())) return;
  log_(LogLevel::warning, fmt::format("refused {}: {}", who, reason));
}

void Router::remove(Client& client, std::string_view reason) {
  Group& group = client.group;
  log_(LogLevel::info, fmt::format("{} is gone: {}", client_name(client.id, group.name), reason));
  --counters_.clients;
  if (client.on_tcp) --group.clients_on_tcp;
  queued_bytes_ -= client.accounted_bytes;
  group.clients.erase(MemberId{client.id});
  if (group.clients.empty()) {
    if (Group* other = other_transport_of(group.name)) roster_changed(*other);
    groups_.erase(groups_.find(group.name));
  } else {
    roster_changed(group);
  }
}

void Router::route(Client& sender, const Bytes& frame) {
  if (frame.size() < tunnel::addressee_bytes) return;
  const MemberId addressee{load_integer<std::uint64_t>(frame.data())};
  const Bytes payload = frame.slice(tunnel::addressee_bytes);
  auto& clients = sender.group.clients;
  if (addressee == everyone) {
    for (auto& [id, client] : clients) {
      if (id != sender.id) forward(client, payload);
    }
  } else if (const auto found = clients.find(addressee); found != clients.end()) {
    forward(found->second, payload);
  }
}

void Router::forward(Client& to, const Bytes& payload) {
  constexpr std::size_t keeping_up_bytes = 256'000;
  const bool room =
      queued_bytes_ < settings_.total_queue_bytes || to.stream->queued_bytes() < keeping_up_bytes;
  if (room && to.stream->send({std::string(1, tunnel::payload_mark), payload})) {
    ++counters_.forwarded;
    return account(to);
  }
  ++counters_.dropped;
  if (!std::exchange(to.overflowed, true)) {
    log_(LogLevel::warning, client_name(to.id, to.group.name) + " is too slow, and loses frames");
  }
}

void Router::beat(Client& client) {
  const bool was_quiet = client.silence.quiet();
  client.silence.beat(client.stream->received_bytes());
  if (client.silence.dead()) return remove(client, "it was silent for its heartbeat_timeout");
  if (client.silence.quiet() != was_quiet) roster_changed(client.group);
  send_roster(client);
  client.stream->send({});
  account(client);
  client.next_beat.start(client.interval, [this, &client] { beat(client); });
}

/// Changes that come close together are announced once.
void Router::roster_changed(Group& group) {
  group.roster = {};
  for (auto& [id, client] : group.clients) client.roster_due = true;
  if (group.announce.running()) return;
  group.announce.start(20ms, [this, &group] {
    for (auto& [id, client] : group.clients) send_roster(client);
  });
}

void Router::send_roster(Client& client) {
  if (!client.roster_due) return;
  Group& group = client.group;
  if (group.roster.empty()) {
    wire::Roster roster;
    for (const auto& [id, member] : group.clients) {
      if (!member.silence.quiet()) roster.add_members(static_cast<std::uint64_t>(id));
    }
    const Group* other = other_transport_of(group.name);
    roster.set_other_transport(other != nullptr &&
                               group.clients_on_tcp + other->clients_on_tcp == 0);
    group.roster = Bytes(roster.SerializeAsString());
  }
  client.roster_due = !client.stream->send({std::string(1, tunnel::roster_mark), group.roster});
}

/// TCPGOSSIP's clients join under the cluster's name with a prefix, and TUNNEL's without.
Router::Group* Router::other_transport_of(const std::string& name) const {
  const std::string prefix = "TCPGOSSIP ";
  const auto found =
      groups_.find(name.starts_with(prefix) ? name.substr(prefix.size()) : prefix + name);
  return found != groups_.end() ? found->second.get() : nullptr;
}

void Router::account(Client& client) {
  queued_bytes_ -= std::exchange(client.accounted_bytes, client.stream->queued_bytes());
  queued_bytes_ += client.accounted_bytes;
}

}  // namespace covey
