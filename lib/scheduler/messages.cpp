#include "scheduler/messages.h"

#include <algorithm>

#include "work/progress.pb.h"
#include "work/scheduler.pb.h"

namespace covey::scheduler {
namespace {

struct Malformed {};

/// Far above any real figure, and far enough below overflow for sums of them.
constexpr std::int64_t largest_count = std::int64_t{1} << 53;
constexpr int largest_int = 1 << 30;

template <typename T, typename Bound>
T within(T value, Bound low, Bound high) {
  if (!(value >= low && value <= high)) throw Malformed{};
  return value;
}

std::int64_t any_count(std::int64_t value) {
  return within(value, -largest_count, largest_count);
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
  }
  out.set_lists_abilities(load.abilities.has_value());
  if (load.abilities) out.mutable_abilities()->Add(load.abilities->begin(), load.abilities->end());
  for (const auto& [peer, count] : load.handed_to) {
    wire::LoadReport::Handed& handed = *out.add_handed_to();
    handed.set_peer(peer);
    handed.set_count(count);
  }
}

Load unpack(const wire::LoadReport& in) {
  // A state from a later version is one in which the node takes no work.
  NodeState state = NodeState::throttled;
  if (in.state() == wire::LoadReport::ACTIVE) state = NodeState::active;
  if (in.state() == wire::LoadReport::DRAINING) state = NodeState::draining;
  Load load{
      in.sequence(),          state,         in.reason(), in.site(), in.by_weight(), in.threads(),
      any_count(in.weight()), in.completed()};
  within(in.queues_size(), queue_count, queue_count);
  std::ranges::transform(in.queues(), load.queues.begin(), [](const wire::QueueLoad& queue) {
    return QueueLoad{any_count(queue.backlog()),
                     queue.threads(),
                     within(queue.run_seconds(), 0.0, 1e9),
                     any_count(queue.waiting()),
                     queue.running(),
                     queue.room(),
                     queue.paused()};
  });
  if (in.lists_abilities()) load.abilities.emplace(in.abilities().begin(), in.abilities().end());
  for (const auto& handed : in.handed_to()) load.handed_to[handed.peer()] = handed.count();
  return load;
}

void pack(const store::Change& change, wire::WorkflowContext& out) {
  const store::Instance& row = change.instance;
  out.set_id(row.id);
  out.set_epoch(row.epoch);
  out.set_process(row.process);
  out.set_state(static_cast<int>(row.state));
  out.set_owner(row.owner);
  out.set_queue(row.queue);
  out.set_weight(row.weight);
  out.set_recovery(static_cast<int>(row.recovery));
  out.set_step(row.step);
  out.set_attempts(row.attempts);
  out.set_not_before(row.not_before);
  out.set_error(row.error);
  out.set_context(row.context);
  out.set_document_id(row.document);
  if (change.document) out.set_document(std::string(change.document->view()));
  for (const store::Event& event : change.events) {
    wire::WorkflowContext::Event& packed = *out.add_events();
    packed.set_time(event.time);
    packed.set_node(event.node);
    packed.set_step(event.step);
    packed.set_outcome(event.outcome);
    packed.set_microseconds(event.microseconds);
    packed.set_detail(event.detail);
  }
}

store::Change unpack(wire::WorkflowContext& in) {
  store::Change change;
  store::Instance& row = change.instance;
  row.id = in.id();
  row.epoch = any_count(in.epoch());
  row.process = in.process();
  row.state =
      static_cast<store::State>(within(in.state(), 0, static_cast<int>(store::State::terminated)));
  row.owner = in.owner();
  row.queue = within(in.queue(), 1, queue_count);
  row.weight = within(in.weight(), 1, 9);
  row.recovery = static_cast<store::Recovery>(
      within(in.recovery(), 0, static_cast<int>(store::Recovery::terminate)));
  row.step = within(in.step(), 0, largest_int);
  row.attempts = within(in.attempts(), 0, largest_int);
  row.not_before = any_count(in.not_before());
  row.error = in.error();
  row.context = in.context();
  row.document = in.document_id();
  if (in.has_document()) change.document = Bytes(std::move(*in.mutable_document()));
  for (const auto& event : in.events()) {
    change.events.push_back({event.time(), event.node(), event.step(), event.outcome(),
                             event.microseconds(), event.detail()});
  }
  return change;
}

std::vector<store::Change> unpack(google::protobuf::RepeatedPtrField<wire::WorkflowContext>& in) {
  std::vector<store::Change> changes;
  changes.reserve(in.size());
  for (wire::WorkflowContext& context : in) changes.push_back(unpack(context));
  return changes;
}

void pack(const Offer& offer, wire::SchedulerMessage& message) {
  wire::Offer& out = *message.mutable_offer();
  out.set_id(offer.id);
  out.set_by_weight(offer.by_weight);
  for (const Offer::Item& item : offer.items) {
    wire::Offer::Item& packed = *out.add_items();
    packed.set_queue(item.queue);
    packed.set_weight(item.weight);
    packed.set_ability(item.ability);
    packed.set_forced(item.forced);
    packed.set_backlog(item.at_sender.backlog);
    packed.set_threads(item.at_sender.threads);
    packed.set_run_seconds(item.at_sender.run_seconds);
    packed.set_node_weight(item.at_sender.node_weight);
  }
}

Offer unpack(const wire::Offer& in) {
  Offer offer{in.id(), in.by_weight()};
  for (const wire::Offer::Item& item : in.items()) {
    offer.items.push_back(
        {within(item.queue(), 1, queue_count),
         within(item.weight(), 1, 9),
         item.ability(),
         item.forced(),
         {item.backlog(), item.threads(), item.run_seconds(), item.node_weight()}});
  }
  return offer;
}

void pack(const Answer& answer, wire::SchedulerMessage& message) {
  wire::Answer& out = *message.mutable_answer();
  out.set_id(answer.id);
  for (const bool accepted : answer.accepted) out.add_accepted(accepted);
  pack(answer.load, *out.mutable_load());
}

void pack(const Go& go, wire::SchedulerMessage& message) {
  message.mutable_go()->set_id(go.id);
  for (const auto& context : go.contexts) pack(context, *message.mutable_go()->add_contexts());
}

void pack(const Relay& relay, wire::SchedulerMessage& message) {
  wire::Relay& out = *message.mutable_relay();
  for (const auto& change : relay.changes) pack(change, *out.add_changes());
}

void pack(const Recall& recall, wire::SchedulerMessage& message) {
  message.mutable_recall()->mutable_ids()->Add(recall.ids.begin(), recall.ids.end());
}

PeerMessage unpack(wire::SchedulerMessage& in) {
  if (in.has_offer()) return unpack(in.offer());
  if (in.has_answer()) {
    const wire::Answer& answer = in.answer();
    return Answer{
        answer.id(), {answer.accepted().begin(), answer.accepted().end()}, unpack(answer.load())};
  }
  if (in.has_go()) return Go{in.go().id(), unpack(*in.mutable_go()->mutable_contexts())};
  if (in.has_relay()) return Relay{unpack(*in.mutable_relay()->mutable_changes())};
  if (in.has_recall()) return Recall{{in.recall().ids().begin(), in.recall().ids().end()}};
  throw Malformed{};
}

template <typename Value, typename Wire>
std::optional<Value> parse_and_unpack(std::string_view data) {
  Wire in;
  if (!in.ParseFromArray(data.data(), static_cast<int>(data.size()))) return std::nullopt;
  try {
    return unpack(in);
  } catch (const Malformed&) {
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

std::string encode(const Progress& progress) {
  stored::Progress out;
  out.set_failures(progress.failures);
  out.set_in_fault(progress.in_fault);
  return out.SerializeAsString();
}

Progress decode_progress(const std::string& context) {
  if (context.empty()) return {};
  stored::Progress in;
  if (!in.ParseFromString(context)) return {};
  return {std::clamp(in.failures(), 0, largest_int - 1), in.in_fault()};
}

}  // namespace covey::scheduler
