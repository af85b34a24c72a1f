// Runs a group of three through a join, traffic and a state transfer, and records every frame. The
// input is a script that alters recorded frames and delivers them again, so that nearly every run
// gets past the frame's prefix and into the layers. The members may come to believe anything, but
// must neither crash, nor spin, nor allocate without bound.

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <stdexcept>

#include "base/byte_order.h"
#include "channel/layers.h"
#include "channel/record.h"
#include "consensus/claims.h"
#include "consensus/operations.h"
#include "consensus/raft.h"
#include "simulated/simulated_host.h"
#include "stack/frame.h"
#include "stack/signals.h"
#include "stack/stack.h"
#include "target.h"

namespace covey::fuzz {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t cluster_offset = 3;

/// The input, taken in small pieces. Past its end it gives zeros.
class Script {
 public:
  explicit Script(std::string_view input) : rest_(input) {}

  bool ended() const { return rest_.empty(); }
  std::string_view bytes(std::size_t most) {
    const std::string_view taken = rest_.substr(0, most);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::size_t below(std::size_t bound) {
    std::size_t number = 0;
    for (const char byte : bytes(bound > 256 ? 2 : 1)) number = number << 8 | std::uint8_t(byte);
    return number % bound;
  }

  /// Fields that are appended to a Protobuf message override its own.
  void alter(std::string& text) {
    switch (below(5)) {
      case 0:
        text += bytes(below(24));
        break;
      case 1:
        append_number_field(text);
        break;
      case 2:
        text.resize(below(text.size() + 1));
        break;
      case 3:
        if (const std::size_t at = below(text.size() + 1); at < text.size())
          text[at] = char(below(256));
        break;
      default:
        const std::size_t at = below(text.size() + 1), erased = below(16);
        text.replace(at, erased, bytes(below(16)));
    }
  }

 private:
  /// With a value next to a power of two, where sizes and sequence numbers overflow.
  void append_number_field(std::string& text) {
    text += char((1 + below(15)) << 3);
    std::uint64_t value = std::uint64_t{2} << below(64);
    value -= below(3);
    for (; value > 127; value >>= 7) text += char(value | 128);
    text += char(value);
  }

  std::string_view rest_;
};

class Participant final : Application {
 public:
  Participant(sim::Network& network, sim::Machine machine, const ResolvedStack& layers)
      : has_raft_(layers.find(Rank::raft) != nullptr),
        host_(network, machine),
        stack_(host_, layers, {"fuzz", fmt::format("m{}", machine)}, *this) {
    stack_.send(builtin_signal(KeepState{}));
    stack_.send(Connect{});
  }

  MemberId id() const { return stack_.self().id; }
  bool joined() const { return joined_; }
  void leave() { stack_.send(Leave{}); }

  void send(MemberId to, std::size_t size) {
    std::string data;
    for (std::size_t i = 0; data.size() < size; ++i) data += std::to_string(i * i);
    const Record record{.data = data};
    std::string body(record.size(), '\0');
    record.write(body.data());
    stack_.send(Batch{.destination = to, .body = Bytes(std::move(body))});
    if (has_raft_) put(data);
  }

 private:
  void put(const std::string& value) {
    auto operation = raft::make_operation(raft::wire::Operation::PUT, "key");
    operation.set_value(value);
    stack_.send(Signal{raft::Call{[operation](const raft::Parts& parts) {
      parts.claims.client().submit(operation, TimePoint::max(),
                                   [](raft::wire::Outcome&& /*any*/) {});
    }}});
  }

  void deliver(Batch&& batch) override {
    std::string_view rest = batch.body.view();
    for (Record record; record.read(rest);) last_message_ = record.data;
  }

  void notify(Event&& event) override {
    joined_ = joined_ || std::holds_alternative<ViewChange>(event);
    if (const auto* wanted = builtin_if<StateWanted>(event)) {
      stack_.send(builtin_signal(StateGiven{wanted->transfer, Bytes(last_message_), true}));
    }
  }

  const bool has_raft_;
  bool joined_ = false;
  std::string last_message_;
  sim::SimulatedHost host_;
  Stack stack_;
};

/// Members take these in turn.
using Stacks = std::vector<ResolvedStack>;

class Replay {
 public:
  explicit Replay(const Stacks& layers) : layers_(layers) {
    network_.filter = [this](const sim::Port& from, const sim::Port& to, std::string_view frame) {
      if (recorded_.size() < 1000) recorded_.push_back({from, to.info.bound, std::string(frame)});
      return true;
    };
    for (int i = 0; i < 3; ++i) {
      add_member();
      timeline_.run_for(60ms);
      if (!members_.back().joined()) throw std::logic_error("the group did not form");
      members_.back().send(everyone, 10);
    }
    members_[1].send(everyone, 4000);
    members_[2].send(members_[0].id(), 4000);
    timeline_.run_for(100ms);
  }

  void run(Script& script) {
    for (int steps = 0; steps < 64 && !script.ended(); ++steps) step(script);
    members_[0].send(everyone, 10);
    timeline_.run_for(600ms);
  }

 private:
  struct Recorded {
    sim::Port from;
    Endpoint to;
    std::string frame;
  };

  void add_member() {
    members_.emplace_back(network_, members_.size(), layers_[members_.size() % layers_.size()]);
  }
  Participant& any_member(Script& script) { return members_[script.below(members_.size())]; }

  void step(Script& script) {
    const std::size_t kind = script.below(32);
    if (kind == 0 && members_.size() < 4) return add_member();
    if (kind == 1) return members_[2].leave();
    if (kind <= 3) return members_[kind % 2].send(everyone, 10 * script.below(256));
    if (kind <= 5) return timeline_.run_for(1ms * script.below(128));
    Recorded copy = recorded_[script.below(recorded_.size())];
    if (kind <= 7) script.alter(copy.frame);
    if (kind > 8) copy.frame = altered_inside(copy.frame, script);
    network_.send(copy.from, copy.to, everyone, Bytes(std::move(copy.frame)));
    timeline_.run_for(200us);
  }

  std::string altered_inside(const std::string& frame, Script& script) {
    // A bridge between sites is a cluster of its own.
    const std::uint64_t group = frame.size() < frame_prefix_bytes
                                    ? 0
                                    : load_integer<std::uint64_t>(frame.data() + cluster_offset);
    Batch batch;
    decode_frame(group, Bytes(frame), batch);
    if (script.below(8) == 1) batch.origin = any_member(script).id();
    if (script.below(16) == 1) batch.origin = MemberId{1 + script.below(4)};
    if (script.below(8) == 1) batch.destination = everyone;
    std::string body(batch.body.view());
    if (script.below(4) == 1) script.alter(body);
    batch.headers = altered_headers(batch.headers, script);
    return encode_frame(group, std::move(batch)).head + body;
  }

  /// Keeps each header's size right. Altering the outer one too can make a frame count as new.
  static std::string altered_headers(std::string_view headers, Script& script) {
    std::string result;
    while (headers.size() >= Protocol::header_cost) {
      const std::size_t end = headers.size() - Protocol::header_cost;
      const auto trailer = load_integer<std::uint32_t>(headers.data() + end);
      const std::size_t start = end - std::min<std::size_t>(end, trailer >> 16);
      std::string header(headers.substr(start, end - start));
      for (std::size_t changes = script.below(3); changes > 0; --changes) script.alter(header);
      append_integer(header, static_cast<std::uint32_t>(header.size() << 16 | (trailer & 0xffff)));
      result.insert(0, header);
      headers = headers.substr(0, start);
    }
    return result;
  }

  const Stacks& layers_;
  sim::Timeline timeline_{1};
  sim::Network network_{timeline_};
  std::vector<Recorded> recorded_;
  std::deque<Participant> members_;
};

ResolvedStack with_short_timers(const std::string& layers, int full_mesh = 32) {
  return resolve_stack(
      fmt::format("{}:FD_SOCK:FD_ALL(interval=100;timeout=400;max_full_mesh={}):"
                  "VERIFY_SUSPECT(timeout=100):MERGE(max_interval=200):GMS(join_timeout=20):"
                  "FRAG(frag_size=1000)",
                  layers, full_mesh),
      builtin_registry());
}

ResolvedStack at_site(int site) {
  const std::string sites = fmt::format(
      "<RelayConfiguration><sites><site name='s{}'><bridges>"
      "<bridge name='b' "
      "config='UDP:GMS(join_timeout=20)'/></bridges></site></sites></RelayConfiguration>",
      site);
  return with_short_timers(
      fmt::format("UDP(mcast_port={0}):RELAY2(site=s{0};config=\"{1}\")", site, sites));
}

}  // namespace
}  // namespace covey::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace covey::fuzz;
  static const std::vector<Stacks> stacks{
      {with_short_timers("UDP")},
      {with_short_timers("UDP:SEQUENCER:STATE_TRANSFER")},
      {with_short_timers("TCP(bind_port=7800):TCPPING(initial_hosts=198.18.0.1):COMPRESS")},
      {with_short_timers("UDP:ENCRYPT(key_file=\"" COVEY_FUZZ_KEY "\")")},
      {at_site(1), at_site(2)},
      {with_short_timers("UDP", 2)},
      {with_short_timers("TCP(bind_port=7800):TCPPING(initial_hosts=198.18.0.1)", 2)},
      {with_short_timers("UDP:FLUSH:SEQUENCER:STATE_TRANSFER")},
      {with_short_timers("UDP:FORK")},
      {with_short_timers("UDP:RAFT(members=m0,m1;log_dir=raft;max_log_size=2K;"
                         "heartbeat_interval=10;election_min_interval=30)")}};
  Script script(as_text(data, size));
  Replay(stacks[script.below(stacks.size())]).run(script);
  return 0;
}
