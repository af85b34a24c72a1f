#include <algorithm>

#include "scheduler/distribution/handoff.h"

namespace covey::scheduler {

std::vector<bool> HandoffReceiver::on_offer(const std::string& from, const Offer& offer,
                                            Load load) {
  std::vector<bool> accepted;
  Reservation reservation;
  for (const Offer::Item& item : offer.items) {
    QueueLoad& queue = load.queues.of(item.queue);
    const bool takes = load.state == NodeState::active && queue.room > 0 &&
                       (!queue.closed || item.even_if_closed) &&
                       std::ranges::binary_search(versions_.runnable_steps(), item.step) &&
                       (item.forced || imbalance(item.at_sender, position_in(load, item.queue),
                                                 offer.by_weight) > 0);
    accepted.push_back(takes);
    if (!takes) continue;
    ++queue.backlog;
    --queue.room;
    load.weight += item.weight;
    for (Reservation* sum : {&reservation, &held_}) {
      ++sum->count.of(item.queue);
      sum->weight += item.weight;
    }
  }
  reservation.deadline = host_.now() + 2 * settings_.offer_timeout;
  if (reservation.weight > 0) reservations_.emplace(std::pair(from, offer.id), reservation);
  return accepted;
}

void HandoffReceiver::on_go(const std::string& from, Go go) {
  release([&](const auto& reservation) {
    return reservation.first.second == go.id && reservation.first.first == from;
  });
  go.moves.resize(go.rows.size());
  for (std::size_t i = 0; i < go.rows.size(); ++i) {
    store::Instance& row = go.rows[i];
    if (row.owner != settings_.node || row.state != store::State::waiting) continue;
    LocalInstance* instance = table_.admit(std::move(row), std::nullopt);
    if (instance == nullptr) continue;
    ++table_.counters.received;
    instance->moves = std::clamp(go.moves[i], 0, DistributionPolicy::max_moves);
    instance->settled_until = host_.now() + settings_.switch_interval;
  }
}

void HandoffReceiver::expire() {
  release(
      [now = host_.now()](const auto& reservation) { return now >= reservation.second.deadline; });
}

void HandoffReceiver::departed(const std::string& peer) {
  release([&](const auto& reservation) { return reservation.first.first == peer; });
}

void HandoffReceiver::release(const std::function<bool(const Reservations::value_type&)>& which) {
  std::erase_if(reservations_, [&](const Reservations::value_type& reservation) {
    if (!which(reservation)) return false;
    for (int queue = 1; queue <= queue_count; ++queue) {
      held_.count.of(queue) -= reservation.second.count.of(queue);
    }
    held_.weight -= reservation.second.weight;
    return true;
  });
}

}  // namespace covey::scheduler
