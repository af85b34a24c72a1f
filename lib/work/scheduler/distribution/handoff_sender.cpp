#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "scheduler/distribution/handoff.h"

namespace covey::scheduler {
namespace {

constexpr std::size_t offer_items = 1024;

Candidate candidate_of(const Offer::Item& item) {
  return {item.queue, item.weight, item.step};
}

}  // namespace

bool HandoffSender::consider(LocalInstance& instance, const QueuePosition& own, Move move) {
  if (peers_.empty() || !instance.process || !instance.process->has(instance.step)) return false;
  const auto to = chooser_.choose(instance, own, move, host_.now());
  if (!to) return false;

  const Offer::Item item{instance.row.queue,
                         instance.row.weight,
                         instance.process->steps[instance.step].id,
                         to->forced,
                         own,
                         to->even_if_closed};
  peers_.count(to->peer, candidate_of(item), 1);
  PendingOffer& pending = gathered_[to->peer];
  pending.peer = to->peer;
  pending.instances.push_back(&instance);
  pending.offer.items.push_back(item);
  if (pending.instances.size() >= offer_items) {
    send(std::move(gathered_.extract(to->peer).mapped()));
  }
  return true;
}

void HandoffSender::flush() {
  for (auto& [peer, pending] : std::exchange(gathered_, {})) send(std::move(pending));
}

void HandoffSender::send(PendingOffer pending) {
  const std::uint64_t id = ++last_id_;
  pending.offer.id = id;
  pending.offer.by_weight = settings_.by_weight;
  pending.deadline = host_.now() + settings_.offer_timeout;
  ++table_.counters.offers;
  host_.send(runtime::Topic::scheduler, pending.peer, encode(pending.offer));
  offered_.emplace(id, std::move(pending));
}

void HandoffSender::uncount(const PendingOffer& pending) {
  for (const Offer::Item& item : pending.offer.items) {
    peers_.count(pending.peer, candidate_of(item), -1);
  }
}

void HandoffSender::on_answer(const std::string& from, OfferReply answer) {
  const auto found = offered_.find(answer.id);
  // A late answer finds its offer cancelled already.
  if (found == offered_.end() || found->second.peer != from) return;
  const PendingOffer pending = std::move(offered_.extract(found).mapped());
  uncount(pending);
  answer.accepted.resize(pending.instances.size());
  std::vector<LocalInstance*> accepted;
  for (std::size_t i = 0; i < pending.instances.size(); ++i) {
    if (answer.accepted[i]) {
      accepted.push_back(pending.instances[i]);
    } else {
      table_.take_back(*pending.instances[i]);
    }
  }
  peers_.answered(from, std::move(answer.load), !accepted.empty());
  if (!accepted.empty()) return commit(from, answer.id, accepted);
  ++table_.counters.offers_refused;
}

void HandoffSender::commit(const std::string& peer, std::uint64_t id,
                           const std::vector<LocalInstance*>& instances) {
  struct Pending {
    std::string peer;
    Go go;
    std::size_t left = 0;
  };
  const auto pending = std::make_shared<Pending>(Pending{peer, {id}, instances.size()});
  for (LocalInstance* instance : instances) {
    store::Change change{instance->row};
    change.instance.owner = peer;
    table_.commit(*instance, std::move(change), false, [this, pending](LocalInstance* moved) {
      if (moved != nullptr) {
        ++table_.counters.handed_off;
        ++table_.counters.handed_to[pending->peer];
        pending->go.rows.push_back(moved->row);
        pending->go.moves.push_back(moved->moves + 1);
        table_.forget(*moved);
      }
      if (--pending->left == 0)
        host_.send(runtime::Topic::scheduler, pending->peer, encode(std::move(pending->go)));
    });
  }
}

void HandoffSender::expire(const std::string* departed) {
  const TimePoint now = host_.now();
  std::erase_if(offered_, [&](const auto& entry) {
    const auto& [id, pending] = entry;
    const bool gone = departed != nullptr && pending.peer == *departed;
    if (!gone && now < pending.deadline) return false;
    uncount(pending);
    for (LocalInstance* instance : pending.instances) table_.take_back(*instance);
    if (gone) return true;
    ++table_.counters.offers_timed_out;
    peers_.failed(pending.peer, now);
    host_.send(runtime::Topic::scheduler, pending.peer, encode(Go{id}));
    host_.log(LogLevel::warning,
              fmt::format("{} did not answer a handoff; it is suspect, and {} instances stay here",
                          pending.peer, pending.instances.size()));
    return true;
  });
}

}  // namespace covey::scheduler
