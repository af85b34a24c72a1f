#include "scheduler/job_table.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace covey::scheduler {
namespace {

/// A larger document waits in the store, and is read as its process starts.
constexpr std::size_t cached_document_bytes = 2048;
/// Caps a back-off that was written before the wall clock was set back.
constexpr std::chrono::milliseconds longest_back_off = std::chrono::hours(24);

}  // namespace

JobTable::JobTable(const Settings& settings, const Catalog& catalog, Host& host)
    : queues(settings),
      journal(settings.node, host),
      settings_(settings),
      catalog_(catalog),
      host_(host) {}

Job* JobTable::admit(store::Instance row, std::optional<Bytes> document) {
  const auto [place, added] = jobs_.try_emplace(row.id);
  if (!added) return nullptr;
  Job& job = place->second;
  const auto process = catalog_.find(row.process);
  if (process != catalog_.end()) job.process = &process->second;
  job.row = std::move(row);
  job.document = std::move(document);
  return wait_for_turn(job) ? &job : nullptr;
}

Job* JobTable::find(store::InstanceId id) {
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? nullptr : &found->second;
}

void JobTable::forget(Job& job) {
  const store::InstanceId id = job.row.id;
  jobs_.erase(id);
}

void JobTable::for_each(const std::function<void(Job&)>& visit) {
  for (auto& [id, job] : jobs_) visit(job);
}

void JobTable::commit(Job& job, store::Change change, bool need_document,
                      std::function<void(Job*)> next) {
  if (job.guest && job.cancelled) {
    // Its home has ended it. The refusal comes through the journal, as it would from a store.
    return journal.then([this, &job, next = std::move(next)] {
      forget(job);
      next(nullptr);
    });
  }
  if (change.document) job.document = change.document;
  auto done = [this, &job, next = std::move(next)](store::Outcome& outcome,
                                                   std::optional<Bytes>& document) {
    if (!outcome.applied()) {
      refused(job, outcome);
      return next(nullptr);
    }
    job.row = std::move(outcome.instance);
    if (document) job.document = std::move(document);
    next(&job);
  };
  if (job.guest) return journal.relay(job.home, std::move(change), std::move(done));
  journal.add(std::move(change), need_document && !job.document, std::move(done));
}

void JobTable::commit_and_release(Job& job, store::Change change) {
  commit(job, std::move(change), false, [this](Job* committed) {
    if (committed == nullptr) return;
    const store::Instance& row = committed->row;
    counters.completed += row.state == store::State::completed ? 1 : 0;
    counters.halted += row.state == store::State::halted ? 1 : 0;
    if (row.state != store::State::waiting || row.owner != settings_.node) {
      return forget(*committed);
    }
    wait_for_turn(*committed);
  });
}

void JobTable::refused(Job& job, store::Outcome& outcome) {
  ++counters.refused_changes;
  forget(job);
  // The copy here may merely have been old: the row went away and has come back.
  const store::Instance& row = outcome.instance;
  if (outcome.verdict == store::Verdict::conflict && row.state == store::State::waiting &&
      row.owner == settings_.node) {
    admit(std::move(outcome.instance), std::nullopt);
  }
}

Duration JobTable::back_off(const Job& job) const {
  if (job.row.not_before == 0) return {};
  const std::chrono::milliseconds left(job.row.not_before - host_.wall_time());
  return std::clamp(left, std::chrono::milliseconds::zero(), longest_back_off);
}

bool JobTable::wait_for_turn(Job& job) {
  if (settings_.shared_store && job.document && job.document->size() > cached_document_bytes) {
    job.document.reset();
  }
  const Duration pause = back_off(job);
  if (pause == Duration::zero()) {
    arrive(job);
  } else if (settings_.shared_store && delayed_fill_window()) {
    // A later sweep finds it in the store.
    forget(job);
    return false;
  } else {
    delay(job, pause);
  }
  return true;
}

void JobTable::arrive(Job& job) {
  job.queued_at = host_.now();
  ++arriving_.of(job.row.queue);
  arriving_weight_ += job.row.weight;
  arrivals_.push_back(&job);
}

std::vector<Job*> JobTable::take_arrivals() {
  arriving_ = {};
  arriving_weight_ = 0;
  return std::exchange(arrivals_, {});
}

void JobTable::enqueue(Job& job) {
  if (job.can_run(settings_.node)) return queues.push(job, host_.now());
  std::vector<Job*>& stranded = stranded_.of(job.row.queue);
  // Past the window it is left to the store, where a later sweep finds it.
  if (std::ssize(stranded) >= settings_.window && !job.guest) return forget(job);
  stranded.push_back(&job);
}

void JobTable::take_back(Job& job) {
  const Duration pause = back_off(job);
  if (pause == Duration::zero()) return enqueue(job);
  delay(job, pause);
}

void JobTable::delay(Job& job, Duration time) {
  ++delayed_count_.of(job.row.queue);
  delayed_.emplace(host_.now() + time, &job);
}

void JobTable::wake_delayed() {
  const auto end = delayed_.upper_bound(host_.now());
  for (auto due = delayed_.begin(); due != end; ++due) {
    --delayed_count_.of(due->second->row.queue);
    arrive(*due->second);
  }
  delayed_.erase(delayed_.begin(), end);
}

void JobTable::drop_queued(const std::vector<store::InstanceId>& ids) {
  const std::unordered_set<store::InstanceId> dropped(ids.begin(), ids.end());
  const auto drop = [&](Job& job, Prospect /*left*/) {
    if (!dropped.contains(job.row.id)) return false;
    forget(job);
    return true;
  };
  for (int queue = 1; queue <= queue_count; ++queue) queues.take_from_back(queue, drop, {});
  take_delayed([&](Job& job) { return drop(job, {}); });
}

void JobTable::take_stranded(int queue, const std::function<bool(Job&)>& take) {
  std::erase_if(stranded_.of(queue), [&](Job* job) { return take(*job); });
}

void JobTable::take_delayed(const std::function<bool(Job&)>& take) {
  std::erase_if(delayed_, [&](const auto& entry) {
    const int queue = entry.second->row.queue;
    if (!take(*entry.second)) return false;
    --delayed_count_.of(queue);
    return true;
  });
}

}  // namespace covey::scheduler
