#include <deque>
#include <map>

#include "base/limits.h"
#include "stack/rate_limit.h"
#include "transports/address_watch.h"
#include "transports/tcp/handshake.h"
#include "transports/wires.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

/// Connects when there is something to send, and keeps one connection to each peer.
class TcpWire final : public Wire {
 public:
  TcpWire(const WireSetup& setup, const LocalAddress& local, Descriptor listener)
      : loop_(setup.loop),
        receiver_(setup.receiver),
        local_(local),
        options_(StreamOptions::from(loop_, setup.attributes, setup.environment)),
        idle_limit_(setup.attributes.duration("conn_expire_time")),
        info_{.bound = local_endpoint(listener),
              .advertised = advertised_address(setup.attributes, local_endpoint(listener)),
              .max_frame = Buffer::block_bytes,
              .tls = options_.tls != nullptr},
        own_{.id = MemberId{loop_.random() | 1}, .endpoint = info_.advertised},
        connections_(setup.environment.counter("connections_opened")),
        overflows_(setup.environment.counter("queue_overflows")),
        refused_(setup.environment, "connections_refused"),
        unusable_(setup.environment, "handshakes_failed"),
        address_watch_(setup.environment, local.endpoint),
        sweep_(loop_),
        acceptor_(
            loop_, options_, std::move(listener), own_,
            [this](std::unique_ptr<Stream> stream, const Hello& hello) {
              adopt(std::move(stream), hello);
            },
            [this](const Endpoint& peer, const std::string& reason) {
              refused_("refused a connection from {}: {}", peer.host(), reason);
            }) {
    if (idle_limit_ > Duration::zero()) sweep_later();
  }

  const WireInfo& info() const override { return info_; }

  void send(const Endpoint& to, MemberId /*member*/, Frame frame) override {
    Peer* peer = to.empty() ? nullptr : peer_at(real_name(to));
    if (peer == nullptr || !peer->send(std::move(frame))) ++overflows_;
  }

  void multicast(Frame /*frame*/) override {}

  void reset(const Endpoint& peer) override { forget(real_name(peer)); }

 private:
  static constexpr std::size_t most_peers = 4 * limits::members;

  struct Peer final : StreamOwner {
    Peer(TcpWire& owner, const Endpoint& place)
        : wire(owner), endpoint(place), pause(owner.loop_) {}

    bool send(Frame frame) {
      used = true;
      if (current) return current->send(std::move(frame));
      if (waiting_bytes > wire.options_.queue_bytes) return false;
      waiting_bytes += frame.size() + sizeof(Frame);
      waiting.push_back(std::move(frame));
      if (!call && !pause.running()) wire.dial(*this);
      return true;
    }

    void received(Stream& /*stream*/, Bytes frame) override {
      used = true;
      const Endpoint source = endpoint;  // The receiver may reset this peer.
      wire.receiver_.receive(std::move(frame), source);
    }

    void closed(Stream& stream, const std::string& fault) override {
      if (!fault.empty())
        wire.refused_("closed the connection to {}: {}", endpoint.to_string(), fault);
      if (&stream == current.get()) current = previous_finished ? nullptr : std::move(previous);
      if (&stream == previous.get()) previous.reset();
      if (!current) wire.rest(*this, 10ms);
    }

    TcpWire& wire;
    Endpoint endpoint;
    MemberId id{};
    std::unique_ptr<Stream> current;
    std::unique_ptr<Stream> previous;  ///< Still read, after both ends connected at once.
    bool previous_finished = false;
    std::unique_ptr<OutgoingHandshake> call;
    Alarm pause;
    std::deque<Frame> waiting;  ///< For a connection.
    std::size_t waiting_bytes = 0;
    bool used = true;  ///< Since the last sweep.
  };

  const Endpoint& real_name(const Endpoint& endpoint) const {
    const auto alias = aliases_.find(endpoint);
    return alias != aliases_.end() ? alias->second : endpoint;
  }

  /// Null past the limit.
  Peer* peer_at(const Endpoint& endpoint) {
    const auto found = peers_.find(endpoint);
    if (found != peers_.end()) return &found->second;
    if (peers_.size() >= most_peers) return nullptr;
    return &peers_.try_emplace(endpoint, *this, endpoint).first->second;
  }

  void forget(Endpoint endpoint) {
    peers_.erase(endpoint);
    std::erase_if(aliases_, [&](const auto& alias) { return alias.second == endpoint; });
  }

  void dial(Peer& peer) {
    peer.call = std::make_unique<OutgoingHandshake>(
        loop_, options_, local_, peer.endpoint, own_,
        [this, &peer](std::unique_ptr<Stream> stream, const Hello& hello) {
          answered(peer, std::move(stream), hello);
        },
        [this, &peer, tried = peer.waiting.size()](const std::string& reason, HandshakeFault kind) {
          const bool fault = kind != HandshakeFault::absent;
          if (fault) unusable_("cannot connect to {}: {}", peer.endpoint.to_string(), reason);
          give_up(peer, tried, fault ? 500ms : 20ms);
        });
  }

  /// Drops the frames for which a connection attempt has just failed. Later frames get an attempt
  /// of their own, so the first frame after a peer has started, or a path has healed, is never lost
  /// to an earlier attempt.
  void give_up(Peer& peer, std::size_t tried, Duration pause) {
    peer.call.reset();
    for (; tried > 0 && !peer.waiting.empty(); --tried) {
      peer.waiting_bytes -= peer.waiting.front().size() + sizeof(Frame);
      peer.waiting.pop_front();
    }
    if (!peer.current) rest(peer, pause);
  }

  void rest(Peer& peer, Duration pause) {
    peer.pause.start(pause, [this, &peer] {
      if (peer.call) return;
      if (peer.waiting.empty()) return forget(peer.endpoint);
      dial(peer);
    });
  }

  void answered(Peer& dialed, std::unique_ptr<Stream> stream, const Hello& hello) {
    dialed.call.reset();
    if (hello.id == own_.id) return give_up(dialed, dialed.waiting.size(), 10s);
    Peer* peer = adopt(std::move(stream), hello);
    if (peer == &dialed) return;
    if (peer == nullptr || dialed.current) return give_up(dialed, dialed.waiting.size(), 500ms);
    // It was reached at another address than it advertises, as happens behind NAT.
    for (Frame& frame : dialed.waiting) peer->send(std::move(frame));
    const Endpoint alias = dialed.endpoint;
    forget(alias);
    aliases_[alias] = peer->endpoint;
  }

  /// The newest connection is always the one in use, because the peer may know that the older one
  /// is dead. If both work, the end with the lower id closes one, and the other end follows.
  Peer* adopt(std::unique_ptr<Stream> stream, const Hello& hello) {
    Peer* peer = hello.id != own_.id ? peer_at(hello.endpoint) : nullptr;
    if (peer == nullptr) return nullptr;
    ++connections_;
    aliases_.erase(hello.endpoint);
    stream->hand_to(*peer);
    peer->previous = std::exchange(peer->current, std::move(stream));
    if (std::exchange(peer->id, hello.id) != hello.id) peer->previous.reset();
    peer->previous_finished = peer->previous && own_.id < hello.id;
    if (peer->previous_finished) peer->previous->finish();
    peer->pause.stop();
    peer->used = true;
    peer->waiting_bytes = 0;
    for (Frame& frame : std::exchange(peer->waiting, {})) peer->current->send(std::move(frame));
    return peer;
  }

  void sweep_later() {
    sweep_.start(idle_limit_, [this] {
      std::vector<Endpoint> idle;
      for (auto& [endpoint, peer] : peers_) {
        if (!std::exchange(peer.used, false) && peer.current && peer.current->queued_bytes() == 0) {
          idle.push_back(endpoint);
        }
      }
      for (const Endpoint& endpoint : idle) forget(endpoint);
      sweep_later();
    });
  }

  Loop& loop_;
  WireReceiver& receiver_;
  LocalAddress local_;
  StreamOptions options_;
  Duration idle_limit_;
  WireInfo info_;
  Hello own_;
  std::uint64_t& connections_;
  std::uint64_t& overflows_;
  CappedWarning refused_;
  CappedWarning unusable_;
  std::map<Endpoint, Peer> peers_;
  std::map<Endpoint, Endpoint> aliases_;  ///< From a dialled address to the advertised one.
  AddressWatch address_watch_;
  Alarm sweep_;
  HandshakeAcceptor acceptor_;
};

}  // namespace

std::unique_ptr<Wire> open_tcp_wire(const WireSetup& setup) {
  LocalAddress local = bind_address(setup.attributes);
  local.endpoint.port = setup.attributes.integer("bind_port");
  const auto range = static_cast<int>(setup.attributes.integer("port_range"));
  return std::make_unique<TcpWire>(
      setup, local, bind_in_range(setup.loop, SOCK_STREAM, local, range, "bind_port"));
}

}  // namespace covey
