#include "doctor/watching_host.h"

#include "base/hash.h"
#include "base/limits.h"
#include "covey/error.h"

namespace covey::tool::doctor {
namespace {

constexpr std::size_t most_strangers = 16;

class WatchedWire final : public Wire {
 public:
  WatchedWire(std::unique_ptr<Wire> wire, std::set<Endpoint>& asked)
      : wire_(std::move(wire)), asked_(asked) {}

  const WireInfo& info() const override { return wire_->info(); }
  void send(const Endpoint& to, MemberId member, Frame frame) override {
    if (member == everyone && !to.empty()) asked_.insert(to);
    wire_->send(to, member, std::move(frame));
  }
  void multicast(Frame frame) override { wire_->multicast(std::move(frame)); }
  void reset(const Endpoint& peer) override { wire_->reset(peer); }

 private:
  std::unique_ptr<Wire> wire_;
  std::set<Endpoint>& asked_;
};

}  // namespace

WatchingHost::WatchingHost(Survey& survey, const std::string& cluster)
    : survey_(survey), cluster_(stable_hash(cluster)) {}

void WatchingHost::run(Duration limit, const std::function<bool()>& step) {
  constexpr Duration pause = std::chrono::milliseconds(100);
  // Steps are counted rather than timed, so that a busy machine does not look like a silent peer.
  for (Duration spent{}; spent < limit && !step(); spent += pause) {
    loop_.start_timer(pause, [this] { loop_.stop(); });
    loop_.run();
  }
}

std::unique_ptr<Wire> WatchingHost::open_wire(const ResolvedLayer& transport,
                                              Environment& environment, WireReceiver& receiver) {
  // The first wire is the transport's; a discovery layer may open another.
  if (transport_ != nullptr) return loop_.open_wire(transport, environment, receiver);
  transport_ = &receiver;
  self_ = environment.self().id;
  auto wire = open_beside_member(transport, environment);
  survey_.wire = wire->info();
  return std::make_unique<WatchedWire>(std::move(wire), survey_.asked);
}

std::unique_ptr<Wire> WatchingHost::open_beside_member(ResolvedLayer transport,
                                                       Environment& environment) {
  const auto clear = [&](const char* name) {
    transport.attributes.set(name, std::int64_t{0}, true);
  };
  // A firewall may let datagrams in only at the written port, so that one is used if it is free.
  if (transport.type->name == "UDP") {
    clear("port_range");
    try {
      return loop_.open_wire(transport, environment, *this);
    } catch (const Error&) {
      if (transport.attributes.integer("bind_port") == 0) throw;
    }
  }
  if (transport.type->name == "UDP" || transport.type->name == "TCP") {
    clear("bind_port");
    clear("external_port");
  }
  return loop_.open_wire(transport, environment, *this);
}

void WatchingHost::receive(Bytes frame, const Endpoint& source) {
  Batch batch;
  if (const FrameFault fault = decode_frame(cluster_, frame, batch); fault != FrameFault::none) {
    std::set<Endpoint>& senders = survey_.strangers[fault];
    if (senders.size() < most_strangers) senders.insert(source);
    return;
  }
  if (batch.origin == self_ || survey_.peers.size() >= limits::members) return;
  survey_.peers[batch.origin].endpoint = source;
  transport_->receive(std::move(frame), source);
}

}  // namespace covey::tool::doctor
