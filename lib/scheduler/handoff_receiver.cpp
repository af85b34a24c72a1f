#include <algorithm>

#include "scheduler/handoff.h"

namespace covey::scheduler {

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
  for (store::Change& change : relay.changes) {
    const bool returns =
        change.instance.owner == settings_.node && change.instance.state == store::State::waiting;
    table_.journal.add(std::move(change), returns,
                       [this, from, returns](auto& outcome, auto& document) {
                         if (outcome.verdict == store::Verdict::conflict) {
                           host_.send(from, encode(Recall{{outcome.instance.id}}));
                         } else if (outcome.applied() && returns) {
                           table_.admit(std::move(outcome.instance), std::move(document));
                         }
                       });
  }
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
