#include <map>
#include <mutex>

#include "base/buffer.h"
#include "transports/loop_parts.h"
#include "transports/wires.h"

namespace covey {
namespace {

class LoopbackWire;

/// Every SHARED_LOOPBACK wire of the process. Its mutex also guards their inboxes.
struct Switchboard {
  /// Never destroyed: a channel may be closed while the process exits.
  static Switchboard& instance() {
    static auto* switchboard = new Switchboard;
    return *switchboard;
  }

  std::mutex mutex;
  std::map<Endpoint, LoopbackWire*> wires;
  std::uint32_t opened = 0;
};

class LoopbackWire final : public Wire {
 public:
  explicit LoopbackWire(const WireSetup& setup)
      : loop_(setup.loop), receiver_(setup.receiver), cluster_(setup.environment.cluster()) {
    const std::lock_guard lock(switchboard_.mutex);
    // Side sockets can really bind this address; the port only tells the wires apart.
    Endpoint place = *Endpoint::parse("127.0.0.1", 0);
    do {
      place.port = 1024 + switchboard_.opened++ % 60'000;
    } while (switchboard_.wires.contains(place));
    switchboard_.wires[place] = this;
    info_ = {
        .bound = place, .advertised = place, .max_frame = Buffer::block_bytes, .multicast = true};
  }

  ~LoopbackWire() override {
    const std::lock_guard lock(switchboard_.mutex);
    switchboard_.wires.erase(info_.bound);
  }

  const WireInfo& info() const override { return info_; }

  void send(const Endpoint& to, MemberId /*member*/, Frame frame) override {
    const Bytes whole = joined(frame);
    const std::lock_guard lock(switchboard_.mutex);
    const auto found = switchboard_.wires.find(to);
    if (found != switchboard_.wires.end()) found->second->enqueue(whole, info_.bound);
  }

  void multicast(Frame frame) override {
    const Bytes whole = joined(frame);
    const std::lock_guard lock(switchboard_.mutex);
    for (const auto& [place, wire] : switchboard_.wires) {
      if (wire != this && wire->cluster_ == cluster_) wire->enqueue(whole, info_.bound);
    }
  }

 private:
  static constexpr std::size_t most_inbox_bytes = std::size_t{64} << 20;

  static Bytes joined(const Frame& frame) {
    Buffer buffer(frame.size());
    frame.head.copy(buffer.data(), frame.head.size());
    frame.body.view().copy(buffer.data() + frame.head.size(), frame.body.size());
    return buffer.freeze(frame.size());
  }

  /// Called on the sender's thread, under the mutex.
  void enqueue(const Bytes& frame, const Endpoint& source) {
    if (inbox_bytes_ + frame.size() > most_inbox_bytes) return;
    inbox_bytes_ += frame.size();
    inbox_.emplace_back(frame, source);
    if (inbox_.size() > 1) return;
    loop_.post([this, alive = lifetime_.watch()] {
      if (!alive.expired()) deliver();
    });
  }

  void deliver() {
    std::unique_lock lock(switchboard_.mutex);
    auto frames = std::exchange(inbox_, {});
    inbox_bytes_ = 0;
    lock.unlock();
    const auto alive = lifetime_.watch();
    for (auto& [frame, source] : frames) {
      if (!alive.expired()) receiver_.receive(std::move(frame), source);
    }
  }

  Switchboard& switchboard_ = Switchboard::instance();
  Loop& loop_;
  WireReceiver& receiver_;
  std::string cluster_;
  WireInfo info_;
  std::vector<std::pair<Bytes, Endpoint>> inbox_;
  std::size_t inbox_bytes_ = 0;
  Lifetime lifetime_;
};

}  // namespace

std::unique_ptr<Wire> open_loopback_wire(const WireSetup& setup) {
  return std::make_unique<LoopbackWire>(setup);
}

}  // namespace covey
