#include "transports/tunnel/router_link.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/byte_order.h"
#include "group/link.pb.h"

namespace covey {

RouterLink::RouterLink(const Setup& setup, HostPort router)
    : setup_(setup), router_(std::move(router)), alarm_(setup.loop) {
  if (router_.port == 0) router_.port = tunnel::default_port;
  connect();
}

bool RouterLink::reaches(MemberId member) const {
  return std::ranges::binary_search(roster_, member);
}

bool RouterLink::send(MemberId to, Frame frame) {
  char addressee[tunnel::addressee_bytes];
  store_integer(addressee, static_cast<std::uint64_t>(to));
  frame.head.insert(0, addressee, sizeof addressee);
  return stream_->send(std::move(frame));
}

void RouterLink::connect() {
  setup_.loop.resolve(router_, [this, alive = lifetime_.watch()](std::vector<Endpoint> addresses) {
    if (alive.expired()) return;
    if (addresses.empty()) return retry("its name is unknown");
    const Endpoint& local = setup_.local.endpoint;
    std::erase_if(addresses,
                  [&](const auto& one) { return !local.empty() && one.family != local.family; });
    if (addresses.empty()) return retry("it has no address of the same IP version as bind_addr");
    dial(addresses);
  });
}

void RouterLink::dial(const std::vector<Endpoint>& addresses) {
  call_ = std::make_unique<OutgoingHandshake>(
      setup_.loop, setup_.options, setup_.local, addresses[failures_ % addresses.size()],
      setup_.hello,
      [this](std::unique_ptr<Stream> stream, const Hello&) {
        call_.reset();
        stream_ = std::move(stream);
        stream_->hand_to(*this);
        silence_ = {setup_.hello.heartbeat_interval, setup_.hello.heartbeat_timeout};
        alarm_.start(setup_.hello.heartbeat_interval, [this] { beat(); });
      },
      [this](const std::string& reason, HandshakeFault kind) {
        if (kind == HandshakeFault::other_role) report_mismatch("is a TCP member, not a router");
        retry(reason);
      });
}

void RouterLink::beat() {
  const bool was_quiet = quiet();
  silence_.beat(stream_->received_bytes());
  if (silence_.dead()) return retry("it was silent for heartbeat_timeout");
  if (quiet() != was_quiet) log(LogLevel::info, was_quiet ? "answers again" : "has gone quiet");
  stream_->send({});
  alarm_.start(setup_.hello.heartbeat_interval, [this] { beat(); });
}

void RouterLink::received(Stream& /*stream*/, Bytes frame) {
  if (frame.empty()) return;
  if (frame.view().front() == tunnel::payload_mark)
    return setup_.receiver.receive(frame.slice(1), {});
  if (frame.view().front() == tunnel::roster_mark) read_roster(frame.view().substr(1));
}

void RouterLink::read_roster(std::string_view bytes) {
  wire::Roster roster;
  if (!roster.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return retry("it sent a damaged roster");
  }
  roster_.clear();
  for (const std::uint64_t member : roster.members()) roster_.push_back(MemberId{member});
  std::ranges::sort(roster_);
  if (roster.other_transport()) report_mismatch("has TUNNEL and TCPGOSSIP members of this cluster");
  if (std::exchange(registered_, true)) return;
  log(LogLevel::info, "is connected");
  failures_ = 0;
  last_reason_.clear();
  starting_ = false;
  setup_.settled();
}

void RouterLink::closed(Stream& /*stream*/, const std::string& fault) {
  if (!fault.empty()) return retry(fault);
  retry(registered_ ? "the connection ended" : "it turned this member away; is it full?");
}

void RouterLink::retry(const std::string& reason) {
  ++setup_.environment.counter("router_failures");
  if (std::exchange(last_reason_, reason) != reason) {
    log(failures_ < 3 ? LogLevel::warning : LogLevel::debug, "is out of reach: " + reason);
  }
  call_.reset();
  stream_.reset();
  roster_.clear();
  registered_ = false;
  starting_ = false;
  // Random pauses keep the clients of a restarted router from all calling at once.
  const Duration longest = std::min<Duration>(
      std::chrono::milliseconds(50) * (1 << std::min(failures_++, 16U)), setup_.longest_pause);
  alarm_.start(longest / 2 + Duration(setup_.loop.random() % (longest / 2).count()),
               [this] { connect(); });
  setup_.settled();
}

void RouterLink::report_mismatch(std::string_view finding) const {
  setup_.receiver.note_mismatch(
      fmt::format("{}[{}] {}; members on TUNNEL share a group only with members on TCP that have "
                  "gossip_router_hosts",
                  router_.host, router_.port, finding));
}

void RouterLink::log(LogLevel level, std::string_view text) const {
  setup_.environment.log(level, fmt::format("router {}[{}] {}", router_.host, router_.port, text));
}

}  // namespace covey
