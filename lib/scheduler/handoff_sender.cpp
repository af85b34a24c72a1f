#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "scheduler/handoff.h"

namespace covey::scheduler {
namespace {

constexpr std::size_t offer_items = 1024;
constexpr std::size_t offer_document_bytes = std::size_t{8} << 20;

Candidate candidate_of(const Offer::Item& item) {
  return {item.queue, item.weight, item.ability};
}

}  // namespace

const std::string* Sender::destination(const Job& job, const Candidate& candidate,
                                       const Prospect& own, bool may_stay, bool& forced) const {
  const TimePoint now = host_.now();
  forced = true;
  if (job.process != nullptr && job.process->has(job.row.step)) {
    const std::string& preferred = job.process->steps[job.row.step].preferred_node;
    if (may_stay && preferred == settings_.node) return nullptr;
    // Nodes whose definitions disagree must not pass it back and forth without a pause.
    const bool free = now >= job.settled_until || job.cycle_steps > 0;
    if (!preferred.empty() && free && peers_.takes(preferred, candidate, now)) return &preferred;
  }
  if (!may_stay) return peers_.least_loaded(candidate, own, now);
  forced = false;
  if (now < job.settled_until || job.guest) return nullptr;
  return peers_.less_loaded(candidate, own, now);
}

bool Sender::consider(Job& job, const Prospect& own, bool may_stay) {
  if (peers_.empty()) return false;
  const bool travels_whole = !settings_.shared_store;
  if (travels_whole && (!job.document || job.document->size() > max_travelling_bytes)) return false;
  may_stay = may_stay && job.can_run(settings_.node);
  Offer::Item item{job.row.queue, job.row.weight, ability(job.row.process, job.row.step), false,
                   own};
  const std::string* peer = destination(job, candidate_of(item), own, may_stay, item.forced);

  if (job.guest && !job.home.empty()) {
    // Only its home passes a guest on, so that one node reports on it at a time.
    if (peer == nullptr && may_stay) return false;
    store::Change change{job.row};
    change.instance.owner = job.home;
    table_.commit_and_release(job, std::move(change));
    return true;
  }
  if (peer == nullptr) return false;

  peers_.count(*peer, candidate_of(item), 1);
  Parcel& parcel = gathered_[*peer];
  parcel.peer = *peer;
  parcel.jobs.push_back(&job);
  parcel.offer.items.push_back(item);
  parcel.bytes += travels_whole ? job.document->size() : 0;
  if (parcel.jobs.size() >= offer_items || parcel.bytes >= offer_document_bytes) {
    send(std::move(gathered_.extract(*peer).mapped()));
  }
  return true;
}

void Sender::flush() {
  for (auto& [peer, parcel] : std::exchange(gathered_, {})) send(std::move(parcel));
}

void Sender::send(Parcel parcel) {
  const std::uint64_t id = ++last_id_;
  parcel.offer.id = id;
  parcel.offer.by_weight = settings_.by_weight;
  parcel.deadline = host_.now() + settings_.offer_timeout;
  ++table_.counters.offers;
  host_.send(parcel.peer, encode(parcel.offer));
  offered_.emplace(id, std::move(parcel));
}

void Sender::uncount(const Parcel& parcel) {
  for (const Offer::Item& item : parcel.offer.items) {
    peers_.count(parcel.peer, candidate_of(item), -1);
  }
}

void Sender::on_answer(const std::string& from, Answer answer) {
  const auto found = offered_.find(answer.id);
  // A late answer finds its offer cancelled already.
  if (found == offered_.end() || found->second.peer != from) return;
  const Parcel parcel = std::move(offered_.extract(found).mapped());
  uncount(parcel);
  answer.accepted.resize(parcel.jobs.size());
  std::vector<Job*> accepted;
  for (std::size_t i = 0; i < parcel.jobs.size(); ++i) {
    if (answer.accepted[i]) {
      accepted.push_back(parcel.jobs[i]);
    } else {
      table_.take_back(*parcel.jobs[i]);
    }
  }
  peers_.answered(from, std::move(answer.load), !accepted.empty());
  if (!accepted.empty()) return commit(from, answer.id, accepted);
  ++table_.counters.offers_refused;
}

void Sender::commit(const std::string& peer, std::uint64_t id, const std::vector<Job*>& jobs) {
  struct Pending {
    std::string peer;
    Go go;
    std::size_t left = 0;
  };
  const auto pending = std::make_shared<Pending>(Pending{peer, {id}, jobs.size()});
  for (Job* job : jobs) {
    store::Change change{job->row};
    change.instance.owner = peer;
    table_.commit(*job, std::move(change), false, [this, pending](Job* moved) {
      if (moved != nullptr) {
        ++table_.counters.handed_off;
        ++table_.counters.handed_to[pending->peer];
        pending->go.contexts.push_back(
            {moved->row, settings_.shared_store ? std::nullopt : moved->document});
        table_.forget(*moved);
      }
      if (--pending->left == 0) host_.send(pending->peer, encode(std::move(pending->go)));
    });
  }
}

void Sender::expire(const std::string* departed) {
  const TimePoint now = host_.now();
  std::erase_if(offered_, [&](const auto& entry) {
    const auto& [id, parcel] = entry;
    const bool gone = departed != nullptr && parcel.peer == *departed;
    if (!gone && now < parcel.deadline) return false;
    uncount(parcel);
    for (Job* job : parcel.jobs) table_.take_back(*job);
    if (gone) return true;
    ++table_.counters.offers_timed_out;
    peers_.failed(parcel.peer, now);
    host_.send(parcel.peer, encode(Go{id}));
    host_.log(LogLevel::warning,
              fmt::format("{} did not answer a handoff; it is suspect, and {} instances stay here",
                          parcel.peer, parcel.jobs.size()));
    return true;
  });
}

}  // namespace covey::scheduler
