#include "scheduler/queues/limiter.h"

#include <algorithm>
#include <utility>

namespace covey::scheduler {
namespace {

constexpr Duration idle_limit_interval = std::chrono::seconds(1);
constexpr Duration busy_limit_interval = std::chrono::milliseconds(250);
constexpr Duration shortest_limit_interval = std::chrono::milliseconds(20);
/// While rows wait for a rate, the store is asked this often in each of its periods.
constexpr int looks_per_period = 25;

}  // namespace

std::string Limiter::limits_of(const Binding& binding, const store::Instance& row) const {
  if (!step_limits() || !binding.process || !binding.process->has(binding.step)) return {};
  const StepDefinition* step = &binding.process->steps[binding.step];
  if (step->on_fault && process::decode_position(row.position).in_fault)
    step = step->on_fault.get();
  return process::limits_of(step_limits().get(), *step);
}

std::string Limiter::known_obstacle(const LocalInstance& instance) const {
  const store::Instance& row = instance.row;
  if (is_paused(row)) return std::string(store::process_limit_prefix) + row.process;
  if (full_.empty() || !row.limits.empty()) return {};
  for (std::string& name : store::split_limits(limits_of(instance, row))) {
    if (full_.contains(name)) return std::move(name);
  }
  return {};
}

void Limiter::refused(const store::Instance& row) {
  if (full_.insert(row.limits).second) next_ = {};
}

void Limiter::tick() {
  if (host_.now() < next_ || std::exchange(busy_, true)) return;
  const auto round = std::make_shared<Round>();
  store::Transaction wake{
      .fence = lease_.fence(), .owner = lease_.node(), .now = host_.wall_time()};
  host_.with_store(
      Lane::rules,
      [round, wake, settings = rules_.stored()](store::Store& store) mutable {
        round->uses = store.limit_uses();
        std::erase_if(round->uses, [](const auto& each) { return each.second.waiting <= 0; });
        if (round->uses.empty()) return;
        const store::WallTime now = store.server_time().value_or(wake.now);
        for (auto& [name, use] : round->uses) {
          const store::Limit limit = store::limit_in(settings, name, now);
          use.expire(limit, now);
          if (use.wakeable(limit, now) > 0) wake.wake.push_back(name);
        }
        // If the answer is lost, the backlog scanner finds the rows.
        if (!wake.wake.empty()) round->woken = store.commit(wake).readied;
      },
      [this, round](const StoreResult&) { finish(*round); });
}

void Limiter::finish(Round& round) {
  busy_ = false;
  full_.clear();
  Duration pause = round.uses.empty() ? idle_limit_interval : busy_limit_interval;
  for (const auto& [name, use] : round.uses) {
    const store::Limit limit = store::limit_in(rules_.stored(), name, host_.wall_time());
    full_.insert(name);
    if (limit.rate.count != 0 && !limit.paused)
      pause = std::min<Duration>(
          pause, std::chrono::milliseconds(limit.rate.period_ms) / looks_per_period);
  }
  next_ = host_.now() + std::max(round.woken.empty() ? pause : Duration(), shortest_limit_interval);
  for (store::Instance& row : round.woken) woken_(std::move(row));
}

}  // namespace covey::scheduler
