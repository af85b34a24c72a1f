#include "scheduler/distribution/messages.h"

#include <algorithm>

#include "store/memory/peer_messages.h"
#include "work/scheduler.pb.h"

namespace covey::scheduler {
namespace {

struct Malformed : Error {
  Malformed() : Error("a scheduler's message is malformed") {}
};

/// This limit is far above any real count, and low enough that sums of counts cannot overflow.
constexpr std::int64_t largest_count = std::int64_t{1} << 53;

template <typename T, typename Bound>
T within(T value, Bound low, Bound high) {
  if (!(value >= low && value <= high)) throw Malformed();
  return value;
}

std::int64_t any_count(std::int64_t value) {
  return within(value, -largest_count, largest_count);
}

void pack(const StuckWork& work, wire::LoadReport::Stuck& out) {
  out.set_process(work.process);
  out.set_step(work.step);
  out.set_count(work.count);
  out.set_at_least(work.at_least);
  out.set_pin(work.pin);
  out.set_reason(work.reason);
}

void pack(const Load& load, wire::LoadReport& out) {
  out.set_sequence(load.sequence);
  if (load.state == NodeState::throttled) out.set_state(wire::LoadReport::THROTTLED);
  if (load.state == NodeState::draining) out.set_state(wire::LoadReport::DRAINING);
  out.set_reason(load.reason);
  out.set_site(load.site);
  out.set_by_weight(load.by_weight);
  out.set_threads(load.threads);
  out.set_weight(load.weight);
  out.set_completed(load.completed);
  for (const QueueLoad& queue : load.queues) {
    wire::QueueLoad& packed = *out.add_queues();
    packed.set_backlog(queue.backlog);
    packed.set_threads(queue.threads);
    packed.set_run_seconds(queue.run_seconds);
    packed.set_waiting(queue.waiting);
    packed.set_running(queue.running);
    packed.set_room(queue.room);
    packed.set_paused(queue.paused);
    packed.set_threadless(queue.threadless);
    if (!queue.closed) continue;
    packed.set_closed(queue.closed->reason);
    packed.set_opens(queue.closed->opens);
  }
  out.set_lists_runnable_steps(load.runnable_steps.has_value());
  if (load.runnable_steps)
    out.mutable_runnable_steps()->Add(load.runnable_steps->begin(), load.runnable_steps->end());
  for (const auto& [peer, count] : load.handed_to) {
    wire::LoadReport::Handed& handed = *out.add_handed_to();
    handed.set_peer(peer);
    handed.set_count(count);
  }
  out.mutable_stranded_versions()->Add(load.stranded_versions.begin(),
                                       load.stranded_versions.end());
  for (const Pin& pin : load.pins) {
    wire::LoadReport::Pin& packed = *out.add_pins();
    packed.set_process(pin.process);
    for (const std::string& step : pin.steps) packed.add_steps(step);
    packed.set_nodes(pin.nodes.text());
    packed.set_mandatory(pin.mandatory);
  }
  for (const StuckWork& work : load.stuck) pack(work, *out.add_stuck());
}

Load unpack(const wire::LoadReport& in) {
  // An unknown state, from a later version, is treated as one in which the node takes no work.
  NodeState state = NodeState::throttled;
  if (in.state() == wire::LoadReport::ACTIVE) state = NodeState::active;
  if (in.state() == wire::LoadReport::DRAINING) state = NodeState::draining;
  Load load{
      in.sequence(),          state,         in.reason(), in.site(), in.by_weight(), in.threads(),
      any_count(in.weight()), in.completed()};
  within(in.queues_size(), queue_count, queue_count);
  std::ranges::transform(in.queues(), load.queues.begin(), [](const wire::QueueLoad& queue) {
    std::optional<Closure> closed;
    if (!queue.closed().empty()) closed = Closure{queue.closed(), any_count(queue.opens())};
    return QueueLoad{any_count(queue.backlog()),
                     queue.threads(),
                     within(queue.run_seconds(), 0.0, 1e9),
                     any_count(queue.waiting()),
                     queue.running(),
                     queue.room(),
                     queue.paused(),
                     std::move(closed),
                     queue.threadless()};
  });
  if (in.lists_runnable_steps())
    load.runnable_steps.emplace(in.runnable_steps().begin(), in.runnable_steps().end());
  for (const auto& handed : in.handed_to()) load.handed_to[handed.peer()] = handed.count();
  load.stranded_versions.insert(in.stranded_versions().begin(), in.stranded_versions().end());
  for (const auto& pin : in.pins()) {
    if (pin.steps().empty()) throw Malformed();
    load.pins.push_back({pin.process(),
                         {pin.steps().begin(), pin.steps().end()},
                         runtime::NodeSet(pin.nodes()),
                         pin.mandatory()});
  }
  for (const auto& work : in.stuck()) {
    load.stuck.push_back({work.process(), work.step(), within(work.count(), 0, INT32_MAX),
                          work.at_least(), work.pin(), work.reason()});
  }
  return load;
}

void pack(const Offer& offer, wire::SchedulerMessage& message) {
  wire::Offer& out = *message.mutable_offer();
  out.set_id(offer.id);
  out.set_by_weight(offer.by_weight);
  for (const Offer::Item& item : offer.items) {
    wire::Offer::Item& packed = *out.add_items();
    packed.set_queue(item.queue);
    packed.set_weight(item.weight);
    packed.set_step(item.step);
    packed.set_forced(item.forced);
    packed.set_backlog(item.at_sender.backlog);
    packed.set_threads(item.at_sender.threads);
    packed.set_run_seconds(item.at_sender.run_seconds);
    packed.set_node_weight(item.at_sender.node_weight);
    packed.set_even_if_closed(item.even_if_closed);
  }
}

Offer unpack(const wire::Offer& in) {
  Offer offer{in.id(), in.by_weight()};
  for (const wire::Offer::Item& item : in.items()) {
    offer.items.push_back({within(item.queue(), 1, queue_count),
                           within(item.weight(), 1, 9),
                           item.step(),
                           item.forced(),
                           {item.backlog(), item.threads(), item.run_seconds(), item.node_weight()},
                           item.even_if_closed()});
  }
  return offer;
}

void pack(const OfferReply& answer, wire::SchedulerMessage& message) {
  wire::OfferReply& out = *message.mutable_answer();
  out.set_id(answer.id);
  for (const bool accepted : answer.accepted) out.add_accepted(accepted);
  pack(answer.load, *out.mutable_load());
}

void pack(const Go& go, wire::SchedulerMessage& message) {
  message.mutable_go()->set_id(go.id);
  message.mutable_go()->set_rows(store::encode_rows(go.rows));
  message.mutable_go()->mutable_moves()->Add(go.moves.begin(), go.moves.end());
}

void pack(const Terminated& terminated, wire::SchedulerMessage& message) {
  message.mutable_terminated()->mutable_ids()->Add(terminated.ids.begin(), terminated.ids.end());
}

PeerMessage unpack(wire::SchedulerMessage& in) {
  if (in.has_offer()) return unpack(in.offer());
  if (in.has_answer()) {
    const wire::OfferReply& answer = in.answer();
    return OfferReply{
        answer.id(), {answer.accepted().begin(), answer.accepted().end()}, unpack(answer.load())};
  }
  if (in.has_go())
    return Go{in.go().id(),
              store::decode_rows(in.go().rows()),
              {in.go().moves().begin(), in.go().moves().end()}};
  if (in.has_terminated())
    return Terminated{{in.terminated().ids().begin(), in.terminated().ids().end()}};
  throw Malformed();
}

template <typename Value, typename Wire>
std::optional<Value> parse_and_unpack(std::string_view data) {
  Wire in;
  if (!in.ParseFromArray(data.data(), static_cast<int>(data.size()))) return std::nullopt;
  try {
    return unpack(in);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::string encode(const PeerMessage& message) {
  wire::SchedulerMessage out;
  std::visit([&](const auto& kind) { pack(kind, out); }, message);
  return out.SerializeAsString();
}

std::string encode(const Load& load) {
  wire::LoadReport out;
  pack(load, out);
  return out.SerializeAsString();
}

std::optional<PeerMessage> decode_message(std::string_view data) {
  return parse_and_unpack<PeerMessage, wire::SchedulerMessage>(data);
}

std::optional<Load> decode_load(std::string_view data) {
  return parse_and_unpack<Load, wire::LoadReport>(data);
}

}  // namespace covey::scheduler
