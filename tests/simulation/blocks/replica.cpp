#include "replica.h"

#include <algorithm>
#include <cstring>
#include <iostream>
#include <numeric>

#include "channel/layers.h"
#include "channel/record.h"
#include "stack/signals.h"
#include "support/seeds.h"

namespace covey::sim {
namespace {

constexpr std::size_t entries_per_part = 10;

/// Does what the channel and an application would do together, without their threads.
class ReplicaLayer final : public Protocol {
 public:
  ReplicaLayer(Environment& environment, Replica& replica, ReplicaOptions options)
      : Protocol(environment), replica_(replica), options_(std::move(options)) {}

  void notify_down(Event&& event) override {
    if (std::holds_alternative<Connect>(event)) {
      if (options_.keeps_state) env().pass_down(builtin_signal(KeepState{}));
      tick();
    }
    leaving_ |= std::holds_alternative<Leave>(event);
    env().pass_down(std::move(event));
  }

  void handle_up(Batch&& batch) override {
    std::string_view rest = batch.body.view();
    Record record;
    REQUIRE(record.read(rest));
    if (record.kind == Record::Kind::request) {
      send(batch.origin, {Record::Kind::reply, record.request});
    } else if (record.kind == Record::Kind::reply) {
      requests_.answer(record.request, batch.origin, {});
    } else {
      replica_.log.push_back({batch.origin, load_integer<std::uint64_t>(&record.data.front())});
    }
  }

  void notify_up(Event&& event) override {
    if (const auto* change = std::get_if<ViewChange>(&event)) {
      joined_ = true;
      requests_.admit(change->view);
      requests_.release_departed();
    } else if (const auto* flow = std::get_if<Flow>(&event)) {
      if (flow->destination == everyone) blocked_ = flow->blocked;
    } else if (const auto* wanted = builtin_if<StateWanted>(event)) {
      env().start_timer(1ms, [this, transfer = wanted->transfer] { give_part(transfer); });
    } else if (const auto* received = builtin_if<StateReceived>(event)) {
      take_part(*received);
    } else if (const auto* summary = builtin_if<SummaryWanted>(event)) {
      env().pass_down(builtin_signal(StateSummary{summary->request, replica_.log.empty()}));
    } else if (const auto* status = builtin_if<LeaderChange>(event)) {
      requests_.set_quorum(0, status->quorate);
    } else if (const auto* state = builtin_if<StateCurrent>(event)) {
      replica_.current = state->current;
    }
    env().pass_up(std::move(event));
  }

 private:
  /// One message a turn, so that flow control is heard between any two.
  void tick() {
    const bool free = joined_ && !blocked_ && !leaving_;
    if (free && replica_.sent < replica_.to_send) {
      std::string data(options_.message_bytes, '.');
      store_integer(data.data(), ++replica_.sent);
      send(everyone, {.data = data});
    } else if (free && replica_.asked < replica_.to_ask) {
      ask();
    }
    requests_.expire(env().now());
    env().start_timer(replica_.sent < replica_.to_send && free ? 100us : 20ms, [this] { tick(); });
  }

  void ask() {
    std::uint64_t number = 0;
    const auto done = [this](Replies&& outcome) {
      replica_.outcomes.push_back(std::move(outcome));
    };
    const auto await = static_cast<Await>(replica_.asked++ % 3);
    const Status status = requests_.open({everyone, await, {}, env().now() + 2min, done}, number);
    status == Status::ok ? send(everyone, {Record::Kind::request, number}) : done({status});
  }

  void send(MemberId to, const Record& record) {
    std::string body(record.size(), '\0');
    record.write(body.data());
    env().pass_down(
        Batch{.origin = env().self().id, .destination = to, .body = Bytes(std::move(body))});
  }

  void give_part(std::uint64_t transfer) {
    if (std::exchange(transfer_, transfer) != transfer) given_ = 0;
    std::string part(options_.part_padding, '.');
    const std::size_t end = std::min(given_ + entries_per_part, replica_.log.size());
    for (; given_ < end; ++given_)
      part.append(reinterpret_cast<char*>(&replica_.log[given_]), sizeof(Entry));
    ++replica_.parts_given;
    env().pass_down(
        builtin_signal(StateGiven{transfer, Bytes(std::move(part)), end == replica_.log.size()}));
  }

  void take_part(const StateReceived& received) {
    if (received.first) replica_.log.clear();
    ++replica_.parts_taken;
    for (std::size_t at = options_.part_padding; at < received.part.size(); at += sizeof(Entry)) {
      std::memcpy(&replica_.log.emplace_back(), received.part.data() + at, sizeof(Entry));
    }
    if (received.last) env().pass_down(builtin_signal(StateTaken{received.transfer}));
  }

  Replica& replica_;
  ReplicaOptions options_;
  Requests requests_;
  bool joined_ = false;
  bool blocked_ = false;
  bool leaving_ = false;
  std::uint64_t transfer_ = 0;
  std::size_t given_ = 0;
};

}  // namespace

Replicas::Replicas(const ReplicaOptions& options, std::uint64_t seed)
    : group_(registry(options),
             (seed % 2 == 0 ? udp_stack() : tcp_stack(10)) + ":FRAG" + options.layers + ":REPLICA",
             seed) {
  if (std::getenv("COVEY_TRACE") == nullptr) return;
  group_.timeline().set_trace_sink([](std::string_view line) { std::cout << line << '\n'; });
}

Registry Replicas::registry(const ReplicaOptions& options) {
  Registry known = builtin_registry();
  known.add(
      {.name = "REPLICA", .create = [this, options](Environment& environment, const Attributes&) {
         return std::make_unique<ReplicaLayer>(environment, replicas_[environment.self().id],
                                               options);
       }});
  return known;
}

void Replicas::run_busy(Duration duration) {
  for (int step = 0; step < 6; ++step) {
    const auto members = group_.live();
    Replica& chosen = of(*members[group_.timeline().below(members.size())]);
    chosen.to_send += 1 + group_.timeline().below(8);
    ++chosen.to_ask;
    group_.run_for(duration / 6);
  }
}

void Replicas::suffer(bool mild) {
  Timeline& dice = group_.timeline();
  Faults faults(group_, mild);
  for (std::size_t left = 2 + dice.below(7); left > 0; --left) {
    faults.strike();
    run_busy(dice.up_to(std::array<Duration, 4>{5ms, 100ms, 1s, 7s}[dice.below(4)]));
  }
  faults.end();
  group_.converge(60s);
  run_busy(5s);
  group_.converge(60s);
}

void Replicas::settle() {
  const auto members = group_.live();
  for (const SimulatedMember* member : members) ++of(*member).to_send;
  for (const SimulatedMember* sender : members) {
    const Entry last{sender->id(), of(*sender).to_send};
    for (const SimulatedMember* receiver : members) {
      const std::vector<Entry>& log = of(*receiver).log;
      group_.await("delivery from " + sender->self().name + " to " + receiver->self().name, 60s,
                   [&] { return std::find(log.rbegin(), log.rend(), last) != log.rend(); });
    }
  }
}

void Replicas::lose(double share) {
  for (Machine machine = 0; machine < 10; ++machine) {
    group_.network().conditions(machine) = {.jitter = 1ms, .loss = share};
  }
}

std::vector<std::uint64_t> numbers_of(const Replica& replica, MemberId sender) {
  std::vector<std::uint64_t> numbers;
  for (const Entry& entry : replica.log) {
    if (entry.sender == sender) numbers.push_back(entry.number);
  }
  return numbers;
}

std::vector<std::uint64_t> all_numbers(std::uint64_t last) {
  std::vector<std::uint64_t> numbers(last);
  std::iota(numbers.begin(), numbers.end(), 1);
  return numbers;
}

void for_seeds(std::uint64_t count, const std::function<void(std::uint64_t)>& scenario) {
  const char* traced = std::getenv("COVEY_TRACE");
  if (traced != nullptr) return scenario(std::stoull(traced));
  for (std::uint64_t seed = 1; seed <= test::seed_count(count); ++seed) {
    CAPTURE(seed);
    CHECK_NOTHROW(scenario(seed));
  }
}

}  // namespace covey::sim
