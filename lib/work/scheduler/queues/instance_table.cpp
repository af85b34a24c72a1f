#include "scheduler/queues/instance_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/invariant.h"
#include "process/position.h"

namespace covey::scheduler {
namespace {

constexpr std::int64_t logged_halts = 10;
constexpr Duration halt_log_period = std::chrono::seconds(10);

bool is_result(const store::Change& change) {
  return !change.events.empty() || change.effects;
}

/// Gives the instance the documents that the change writes. Returns whether it will then have all.
bool keep_contents(LocalInstance& instance, const store::Change& change) {
  if (change.document) instance.document = change.document;
  const store::Effects* const effects = change.effects.get();
  if (effects == nullptr) return instance.document && instance.has_attachments();
  if (effects->attachments) {
    instance.attachments.clear();
    for (const store::NewAttachment& each : *effects->attachments)
      instance.attachments.push_back(each.bytes);
  }
  // The store may attach a signal.
  return instance.document && effects->awaits.empty() &&
         (effects->attachments || instance.has_attachments());
}

}  // namespace

InstanceTable::InstanceTable(const Settings& settings, Host& host)
    : queues(settings),
      commits(settings.node, host),
      declined(settings, host,
               [this](LocalInstance& instance, store::Change change) {
                 commit_and_release(instance, std::move(change));
               }),
      settings_(settings),
      host_(host) {}

LocalInstance* InstanceTable::admit(store::Instance row, std::optional<Bytes> document) {
  invariant(row.owner == settings_.node && row.state == store::State::waiting,
            "only this node's waiting instances are queued");
  const auto [place, added] = instances_.try_emplace(row.id);
  if (!added) return nullptr;
  LocalInstance& instance = place->second;
  instance.row = std::move(row);
  instance.document = std::move(document);
  return place_or_delay(instance) ? &instance : nullptr;
}

LocalInstance* InstanceTable::find(store::InstanceId id) {
  const auto found = instances_.find(id);
  return found == instances_.end() ? nullptr : &found->second;
}

void InstanceTable::forget(LocalInstance& instance) {
  invariant(!instance.running, "an instance stays in memory while its step runs");
  const store::InstanceId id = instance.row.id;
  instances_.erase(id);
}

void InstanceTable::for_each(const std::function<void(LocalInstance&)>& visit) {
  for (auto& [id, instance] : instances_) visit(instance);
}

void InstanceTable::commit(LocalInstance& instance, store::Change change, bool need_document,
                           std::function<void(LocalInstance*)> next) {
  invariant(change.instance.id == instance.row.id && change.instance.epoch == instance.row.epoch,
            "a change is made from the row as last committed");
  const bool is_complete = keep_contents(instance, change);
  const auto then = std::make_shared<std::function<void(LocalInstance*)>>(std::move(next));
  auto done = [this, &instance, then, is_result = is_result(change)](
                  store::Outcome& outcome, std::vector<Bytes>& documents) {
    if (!outcome.applied()) {
      refused(instance, outcome);
      return (*then)(nullptr);
    }
    instance.row = std::move(outcome.instance);
    count(instance.row);
    if (!documents.empty()) {
      instance.document = std::move(documents.front());
      instance.attachments.assign(documents.begin() + 1, documents.end());
    }
    if (is_result) declined.committed(instance.row);
    (*then)(&instance);
  };
  auto on_declined = [this, &instance, then](store::Change unwritten, const StoreResult& why) {
    instance.document.reset();
    instance.attachments.clear();
    // Any other change than a result is made again when the row is next read.
    if (!is_result(unwritten)) {
      log_declined(instance);
      forget(instance);
    } else {
      declined.add(instance, std::move(unwritten), why);
    }
    (*then)(nullptr);
  };
  commits.add(std::move(change), need_document && !is_complete, std::move(done),
              std::move(on_declined));
}

void InstanceTable::count(const store::Instance& row) {
  if (row.state == store::State::halted) ++counters.by_process[row.process].halted;
  if (row.state != store::State::completed) return;
  ProcessCounters& own = counters.by_process[row.process];
  const double seconds =
      static_cast<double>(std::max<store::WallTime>(row.updated - row.submitted, 0)) / 1000;
  ++own.completed;
  own.seconds += seconds;
  ++own.durations.at(std::ranges::lower_bound(ProcessCounters::bounds, seconds) -
                     ProcessCounters::bounds.begin());
}

void InstanceTable::log_declined(const LocalInstance& instance) {
  if (host_.now() < next_declined_log_) return;
  next_declined_log_ = host_.now() + std::chrono::minutes(1);
  host_.log(LogLevel::warning, fmt::format("the store rejects a change to instance {}, which "
                                           "waits; the database's log has the cause",
                                           instance.row.id));
}

void InstanceTable::commit_and_release(LocalInstance& instance, store::Change change) {
  commit(instance, std::move(change), false, [this](LocalInstance* committed) {
    if (committed == nullptr) return;
    const store::Instance& row = committed->row;
    counters.completed += row.state == store::State::completed ? 1 : 0;
    counters.slept += row.state == store::State::sleeping ? 1 : 0;
    if (row.state == store::State::halted) log_halt(*committed);
    if (row.state != store::State::waiting || row.owner != settings_.node) {
      return forget(*committed);
    }
    place_or_delay(*committed);
  });
}

/// The error is left out, since it may quote the document or what a command printed.
void InstanceTable::log_halt(const LocalInstance& instance) {
  ++counters.halted;
  if (halts_in_period_ == 0) halt_period_ends_ = host_.now() + halt_log_period;
  if (++halts_in_period_ > logged_halts) return;
  const int step = process::own_step(process::decode_position(instance.row.position));
  const bool named = instance.version && instance.version->has(step);
  host_.log(LogLevel::warning,
            fmt::format("instance {0} of {1} has halted{2}; see: covey process show {0}",
                        instance.row.id, instance.row.process,
                        named ? " at step " + instance.version->steps[step].title() : ""));
}

void InstanceTable::log_further_halts() {
  if (halts_in_period_ == 0 || host_.now() < halt_period_ends_) return;
  const std::int64_t unlogged = std::exchange(halts_in_period_, 0) - logged_halts;
  if (unlogged <= 0) return;
  host_.log(LogLevel::warning,
            fmt::format("{} more instances have halted; see: covey process list --state halted",
                        unlogged));
}

void InstanceTable::rearrive() {
  std::vector<LocalInstance*> taken;
  for (int queue = 1; queue <= queue_count; ++queue) {
    while (LocalInstance* instance = queues.front(queue)) {
      queues.pop(queue);
      taken.push_back(instance);
    }
    std::ranges::move(std::exchange(stranded_.of(queue), {}), std::back_inserter(taken));
  }
  for (LocalInstance* instance : taken) {
    instance->rearrived = true;
    ++arriving_.of(instance->row.queue);
    arriving_weight_ += instance->row.weight;
  }
  arrivals_.insert(arrivals_.begin(), taken.begin(), taken.end());
}

void InstanceTable::refused(LocalInstance& instance, store::Outcome& outcome) {
  ++counters.refused_changes;
  declined.forget(instance.row.id);
  forget(instance);
  // The row may have been handed off and then back to this node. If so, queue its current version.
  const store::Instance& row = outcome.instance;
  if (outcome.verdict == store::Verdict::conflict && row.state == store::State::waiting &&
      row.owner == settings_.node) {
    admit(std::move(outcome.instance), std::nullopt);
  }
}

Duration InstanceTable::back_off(const LocalInstance& instance) const {
  if (instance.row.not_before == 0) return {};
  const std::chrono::milliseconds left(instance.row.not_before - host_.wall_time());
  return std::clamp<std::chrono::milliseconds>(left, {}, std::chrono::years(100));
}

bool InstanceTable::place_or_delay(LocalInstance& instance) {
  if (instance.document && instance.document->size() > cached_document_bytes) {
    instance.document.reset();
  }
  if (std::cmp_greater(store::attached_bytes(instance.row), cached_document_bytes))
    instance.attachments.clear();
  const Duration pause = back_off(instance);
  if (pause == Duration::zero()) {
    arrive(instance);
  } else if (delayed_fill_window()) {
    // The backlog scanner finds it in the store later.
    forget(instance);
    return false;
  } else {
    delay(instance, pause);
  }
  return true;
}

void InstanceTable::arrive(LocalInstance& instance) {
  instance.queued_at = host_.now();
  ++arriving_.of(instance.row.queue);
  arriving_weight_ += instance.row.weight;
  arrivals_.push_back(&instance);
}

std::vector<LocalInstance*> InstanceTable::take_arrivals() {
  arriving_ = {};
  arriving_weight_ = 0;
  return std::exchange(arrivals_, {});
}

void InstanceTable::enqueue(LocalInstance& instance) {
  if (instance.can_run()) return queues.push(instance, host_.now());
  std::vector<LocalInstance*>& stranded = stranded_.of(instance.row.queue);
  // If the window is full, the instance is left in the store for the backlog scanner to find later.
  if (std::ssize(stranded) >= settings_.window) return forget(instance);
  stranded.push_back(&instance);
}

void InstanceTable::take_back(LocalInstance& instance) {
  const Duration pause = back_off(instance);
  if (pause != Duration::zero()) return delay(instance, pause);
  // The definitions may have changed while it was on offer.
  rebind(instance);
  enqueue(instance);
}

void InstanceTable::delay(LocalInstance& instance, Duration time) {
  ++delayed_count_.of(instance.row.queue);
  delayed_.emplace(host_.now() + time, &instance);
}

void InstanceTable::wake_delayed() {
  const auto end = delayed_.upper_bound(host_.now());
  for (auto due = delayed_.begin(); due != end; ++due) {
    --delayed_count_.of(due->second->row.queue);
    arrive(*due->second);
  }
  delayed_.erase(delayed_.begin(), end);
}

void InstanceTable::drop_queued(const std::vector<store::InstanceId>& ids) {
  const std::unordered_set<store::InstanceId> dropped(ids.begin(), ids.end());
  const auto drop = [&](LocalInstance& instance, QueuePosition /*left*/) {
    if (!dropped.contains(instance.row.id)) return false;
    forget(instance);
    return true;
  };
  for (int queue = 1; queue <= queue_count; ++queue) queues.take_from_back(queue, drop, {});
  take_delayed([&](LocalInstance& instance) { return drop(instance, {}); });
}

void InstanceTable::take_stranded(int queue, const std::function<bool(LocalInstance&)>& take) {
  std::erase_if(stranded_.of(queue), [&](LocalInstance* instance) { return take(*instance); });
}

std::set<store::VersionId> InstanceTable::stranded_versions() const {
  std::set<store::VersionId> versions;
  for (const std::vector<LocalInstance*>& queue : stranded_) {
    for (const LocalInstance* instance : queue) versions.insert(instance->row.version);
  }
  return versions;
}

void InstanceTable::take_delayed(const std::function<bool(LocalInstance&)>& take) {
  std::erase_if(delayed_, [&](const auto& entry) {
    const int queue = entry.second->row.queue;
    if (!take(*entry.second)) return false;
    --delayed_count_.of(queue);
    return true;
  });
}

}  // namespace covey::scheduler
