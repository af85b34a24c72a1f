#include "scheduler/recovery/purger.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace covey::scheduler {
namespace {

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
  const auto round = std::make_shared<PurgeRound>();
  host_.with_store(
      Lane::purges,
      [round, node = settings_.node, own_time = host_.wall_time()](store::Store& store) {
        *round = purge_round(store, node, own_time);
      },
      [this, round](const StoreResult& outcome) {
        busy_ = false;
        next_ = host_.now() + shortest_pause;
        if (outcome.ok()) finish(std::move(*round));
      });
}

void Purger::finish(PurgeRound round) {
  for (const std::string& warning : round.warnings) {
    if (!last_ || std::ranges::count(last_->warnings, warning) == 0)
      host_.log(LogLevel::warning, warning);
  }
  last_ = std::move(round);
  retention_ = last_->retention;
  unreported_ += last_->instances;
  const TimePoint now = host_.now();
  if (last_->more) {
    next_ = now;
    return;
  }
  store::Retention::Span shortest = retention_->finished;
  for (const auto& [process, span] : last_->by_process) shortest = std::min(shortest, span);
  next_ = now + std::clamp<Duration>(shortest / 4, shortest_pause, longest_pause);
  if (unreported_ == 0 || now < next_report_) return;
  next_report_ = now + report_interval;
  host_.log(LogLevel::info,
            fmt::format("purged {} instances that finished over {} ago",
                        std::exchange(unreported_, 0), store::format_span(shortest)));
}

std::vector<std::string> Purger::process_warnings(const Catalog& catalog) const {
  if (!last_) return {};
  std::vector<std::string> lines = last_->warnings;
  for (const auto& [name, span] : last_->by_process) {
    const auto own = catalog.keeping.find(name);
    if (own == catalog.keeping.end() || own->second.finished.value_or(span) == span) continue;
    lines.push_back(fmt::format(
        "process.{0}.keepFinished is {1} on this node, but the cluster's {2} is in force; to "
        "change that, run: covey store retention --process {0} --keep-finished {1}",
        name, store::format_span(*own->second.finished), store::format_span(span)));
  }
  return lines;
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
