#include <algorithm>

#include "scheduler/handoff.h"

namespace covey::scheduler {
namespace {

struct GuestReport {
  std::string from;
  std::string home;
  Relay relay;
  Recall ended;
  std::vector<std::pair<store::Instance, std::optional<Bytes>>> returned;
};

/// One change for each instance, with the effect of all of its own.
std::map<store::InstanceId, store::Change> folded(std::vector<store::Change>& changes) {
  std::map<store::InstanceId, store::Change> result;
  for (store::Change& change : changes) {
    store::Change& sum = result[change.instance.id];
    sum.instance = std::move(change.instance);
    if (change.document) sum.document = std::move(change.document);
    std::ranges::move(change.events, std::back_inserter(sum.events));
  }
  return result;
}

/// A peer does not wait for its changes, so its epochs prove nothing: one may happen to match that
/// of an operator's change. What counts is that the row is still active, and the peer's.
void record_report(GuestReport& report, store::Store& store) {
  store::Batch batch;
  for (auto& [id, change] : folded(report.relay.changes)) {
    const std::optional<store::Instance> row = store.find(id);
    if (!row || !store::is_active(row->state) || row->owner != report.from) {
      report.ended.ids.push_back(id);
      continue;
    }
    change.instance.epoch = row->epoch;
    batch.changes.push_back(std::move(change));
  }
  if (batch.changes.empty()) return;
  for (store::Outcome& outcome : store.commit(batch).changes) {
    store::Instance& row = outcome.instance;
    if (!outcome.applied()) {
      report.ended.ids.push_back(row.id);
    } else if (row.owner == report.home && row.state == store::State::waiting) {
      std::optional<Bytes> document = store.documents({&row.document, 1}).front();
      report.returned.emplace_back(std::move(row), std::move(document));
    }
  }
}

}  // namespace

std::vector<bool> Receiver::on_offer(const std::string& from, const Offer& offer, Load load) {
  std::vector<bool> accepted;
  Hold hold;
  for (const Offer::Item& item : offer.items) {
    QueueLoad& queue = load.queues.of(item.queue);
    const bool takes =
        load.state == NodeState::active && queue.room > 0 &&
        std::ranges::binary_search(abilities_, item.ability) &&
        (item.forced || imbalance(item.at_sender, prospect(load, item.queue), offer.by_weight) > 0);
    accepted.push_back(takes);
    if (!takes) continue;
    ++queue.backlog;
    --queue.room;
    load.weight += item.weight;
    for (Hold* sum : {&hold, &held_}) {
      ++sum->count.of(item.queue);
      sum->weight += item.weight;
    }
  }
  hold.deadline = host_.now() + 2 * settings_.offer_timeout;
  if (hold.weight > 0) holds_.emplace(std::pair(from, offer.id), hold);
  return accepted;
}

void Receiver::on_go(const std::string& from, Go go) {
  release([&](const auto& hold) { return hold.first.second == go.id && hold.first.first == from; });
  for (store::Change& context : go.contexts) {
    const store::Instance& row = context.instance;
    if (row.owner != settings_.node || row.state != store::State::waiting ||
        (!settings_.shared_store && !context.document)) {
      continue;
    }
    if (!settings_.shared_store && table_.find(row.id) != nullptr) {
      // It was terminated and restarted, and its old step has yet to return. No sweep would find
      // it.
      context.instance.owner = from;
      host_.send(from, encode(Relay{{{context.instance}}}));
      continue;
    }
    Job* job = table_.admit(std::move(context.instance), std::move(context.document));
    if (job == nullptr) continue;
    ++table_.counters.received;
    job->settled_until = host_.now() + settings_.switch_interval;
    job->guest = !settings_.shared_store;
    if (job->guest) job->home = from;
  }
}

void Receiver::on_relay(const std::string& from, Relay relay) {
  if (settings_.shared_store) return;
  const auto report =
      std::make_shared<GuestReport>(GuestReport{from, settings_.node, std::move(relay)});
  host_.with_store(
      Lane::commits, [report](store::Store& store) { record_report(*report, store); },
      [this, report](const StoreResult&) {
        if (!report->ended.ids.empty()) host_.send(report->from, encode(std::move(report->ended)));
        for (auto& [row, document] : report->returned)
          table_.admit(std::move(row), std::move(document));
      });
}

void Receiver::on_recall(const std::string& from, const Recall& recall) {
  for (const store::InstanceId id : recall.ids) {
    Job* job = table_.find(id);
    if (job != nullptr && job->guest && job->home == from) job->cancelled = true;
  }
  table_.drop_queued(recall.ids);
}

void Receiver::expire() {
  release([now = host_.now()](const auto& hold) { return now >= hold.second.deadline; });
}

void Receiver::departed(const std::string& peer) {
  release([&](const auto& hold) { return hold.first.first == peer; });
  table_.for_each([&](Job& job) {
    if (job.home == peer) job.home.clear();
  });
}

void Receiver::release(const std::function<bool(const Holds::value_type&)>& which) {
  std::erase_if(holds_, [&](const Holds::value_type& hold) {
    if (!which(hold)) return false;
    for (int queue = 1; queue <= queue_count; ++queue) {
      held_.count.of(queue) -= hold.second.count.of(queue);
    }
    held_.weight -= hold.second.weight;
    return true;
  });
}

}  // namespace covey::scheduler
