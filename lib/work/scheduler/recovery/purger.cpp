#include "scheduler/recovery/purger.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace covey::scheduler {
namespace {

constexpr std::size_t purge_page = 2000;
constexpr Duration shortest_pause = std::chrono::seconds(1);
/// This also limits how long a shortened retention takes to come into effect.
constexpr Duration longest_pause = std::chrono::seconds(10);
constexpr Duration report_interval = std::chrono::hours(1);

}  // namespace

void Purger::propose() {
  if (proposed_ || host_.now() < next_ || std::exchange(busy_, true)) return;
  const auto retention = std::make_shared<store::Retention>();
  host_.with_store(
      Lane::chores,
      [retention, request = settings_.retention](store::Store& store) {
        *retention = store::propose_retention(store, request);
      },
      [this, retention](const StoreResult& result) {
        busy_ = false;
        trouble_ = result.error;
        if (!result.ok()) {
          next_ = host_.now() + shortest_pause;
          return;
        }
        proposed_ = true;
        retention_ = *retention;
        for (const std::string& warning : warnings()) host_.log(LogLevel::warning, warning);
      });
}

void Purger::tick() {
  if (!proposed_ || host_.now() < next_ || std::exchange(busy_, true)) return;
  const auto result = std::make_shared<Result>();
  host_.with_store(
      Lane::chores,
      [result, own_time = host_.wall_time()](store::Store& store) {
        result->retention = store::read_retention(store);
        // Use the earlier of the two clocks, so that one which runs ahead cannot purge too much.
        const store::WallTime now = std::min(own_time, store.now());
        result->instances = store.purge(now - result->retention.finished.count(), purge_page);
        result->keys = store.purge_keys(now - result->retention.keys.count(), purge_page);
        result->audit_entries =
            store.purge_audit(now - result->retention.audit.count(), purge_page);
      },
      [this, result](const StoreResult& outcome) {
        busy_ = false;
        next_ = host_.now() + shortest_pause;
        if (outcome.ok()) finish(*result);
      });
}

void Purger::finish(const Result& result) {
  retention_ = result.retention;
  unreported_ += result.instances;
  const TimePoint now = host_.now();
  if (std::max({result.instances, result.keys, result.audit_entries}) == purge_page) {
    next_ = now;
    return;
  }
  next_ = now + std::clamp<Duration>(retention_->finished / 4, shortest_pause, longest_pause);
  if (unreported_ == 0 || now < next_report_) return;
  next_report_ = now + report_interval;
  host_.log(LogLevel::info,
            fmt::format("purged {} instances that finished over {} ago",
                        std::exchange(unreported_, 0), store::format_span(retention_->finished)));
}

std::vector<std::string> Purger::warnings() const {
  std::vector<std::string> lines;
  if (!retention_) return lines;
  const auto compare = [&](const char* key, const char* option, const auto& own, auto in_force) {
    if (!own || *own == in_force) return;
    lines.push_back(fmt::format(
        "{0} is {2} on this node, but the cluster's {3} is in force; to change that, run: covey "
        "store retention {1} {2}",
        key, option, store::format_span(*own), store::format_span(in_force)));
  };
  compare("store.keepFinished", "--keep-finished", settings_.retention.finished,
          retention_->finished);
  compare("store.keepKeys", "--keep-keys", settings_.retention.keys, retention_->keys);
  compare("store.keepAudit", "--keep-audit", settings_.retention.audit, retention_->audit);
  return lines;
}

}  // namespace covey::scheduler
