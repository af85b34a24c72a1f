#include "store/limits.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "store/cluster_settings.h"
#include "store/pauses.h"
#include "store/rules.h"
#include "work/rules.pb.h"

namespace covey::store {
namespace {

constexpr std::int64_t most_woken_at_once = 2000;
constexpr WallTime room_kept_ms = 500;
/// A rate's starts may run ahead of an even pace by this part of its period.
constexpr double burst_share = 0.1;
constexpr std::int64_t groups_per_period = 64;

double interval_ms(const Rate& rate) {
  return static_cast<double>(rate.period_ms) / static_cast<double>(rate.count);
}

std::pair<PauseKind, std::string> pause_of_limit(const std::string& name) {
  if (!name.starts_with(process_limit_prefix)) return {PauseKind::limit, name};
  return {PauseKind::process, name.substr(process_limit_prefix.size())};
}

/// The smaller count, over a period that is long enough to keep the other rate too.
Rate within_both(Rate few, Rate many) {
  if (few.count > many.count) std::swap(few, many);
  const std::int64_t times = many.count / few.count;
  return {few.count, std::max(few.period_ms, (many.period_ms + times - 1) / times)};
}

void tighten(Limit& limit, const Limit& other) {
  if (other.concurrency != 0 && (limit.concurrency == 0 || other.concurrency < limit.concurrency))
    limit.concurrency = other.concurrency;
  if (other.rate.count != 0)
    limit.rate = limit.rate.count == 0 ? other.rate : within_both(limit.rate, other.rate);
}

}  // namespace

std::string Rate::text() const {
  if (count == 0) return {};
  const std::string period = format_span(std::chrono::milliseconds(period_ms));
  return fmt::format("{}/{}", count,
                     period.size() == 2 && period[0] == '1' ? period.substr(1) : period);
}

std::string encode(const Limit& limit) {
  return fmt::format("{} {} {}", limit.concurrency, limit.rate.count, limit.rate.period_ms);
}

Limit decode_limit(const std::string& text) {
  Limit limit;
  std::istringstream(text) >> limit.concurrency >> limit.rate.count >> limit.rate.period_ms;
  return limit;
}

std::vector<std::string> split_limits(const std::string& names) {
  std::vector<std::string> all;
  for (std::size_t from = 0; from < names.size();) {
    all.push_back(names.substr(from, names.find('\n', from) - from));
    from += all.back().size() + 1;
  }
  return all;
}

std::string override_setting(const std::string& name) {
  return "limit/" + name;
}

std::vector<std::string> limit_settings(const std::string& name) {
  const auto [kind, paused] = pause_of_limit(name);
  return {override_setting(name), rule_setting(limit_rule, name), pause_setting(kind, paused)};
}

Limit limit_in(const ClusterSettings& settings, const std::string& name, WallTime now) {
  Limit limit;
  if (const auto chosen = settings.find(override_setting(name)); chosen != settings.end()) {
    limit = decode_limit(chosen->second);
  } else {
    for (const RuleValue& each : rule_of(settings, limit_rule, name))
      tighten(limit, decode_limit(each.value));
  }
  const auto [kind, paused] = pause_of_limit(name);
  limit.paused = is_paused(settings, kind, paused, now);
  return limit;
}

void forget_unused_limits(ClusterSettings& settings) {
  for (const std::string& prefix : {override_setting(""), pause_setting(PauseKind::limit, "")}) {
    for (const auto& [name, value] : settings_under(settings, prefix)) {
      if (!settings.contains(rule_setting(limit_rule, name))) settings.erase(prefix + name);
    }
  }
}

// Times that lie ahead come from a clock that has since been set back.
void LimitUse::expire(const Limit& limit, WallTime now) {
  woken_at = std::min(woken_at, now);
  if (woken_at + room_kept_ms <= now) woken = 0;
  cancelled_until = std::min(cancelled_until, now + cancelled_ms);
  if (cancelled_until <= now) cancelled = cancelled_ms = 0;
  for (Starts& group : starts)
    group = {std::min(group.first, now), std::min(group.last, now), group.count};
  std::erase_if(starts,
                [&](const Starts& group) { return group.last + limit.rate.period_ms < now; });
  const double furthest =
      limit.rate.count == 0 ? 0 : burst_share * limit.rate.period_ms + interval_ms(limit.rate);
  paced_until = std::clamp<double>(paced_until, now, now + furthest);
}

std::int64_t LimitUse::room(const Limit& limit, WallTime now) const {
  if (limit.paused) return 0;
  std::int64_t left = limit.concurrency == 0 ? INT64_MAX : limit.concurrency - running - cancelled;
  if (limit.rate.count != 0) {
    std::int64_t in_period = 0;
    for (const Starts& group : starts) in_period += group.count;
    const double slack = now + burst_share * limit.rate.period_ms - paced_until;
    const auto paced = static_cast<std::int64_t>(std::floor(slack / interval_ms(limit.rate))) + 1;
    left = std::min({left, limit.rate.count - in_period, paced});
  }
  return std::max<std::int64_t>(left, 0);
}

std::int64_t LimitUse::wakeable(const Limit& limit, WallTime now) const {
  return std::clamp<std::int64_t>(room(limit, now) - woken, 0,
                                  std::clamp<std::int64_t>(waiting, 0, most_woken_at_once));
}

void LimitUse::start(const Limit& limit, WallTime now) {
  ++running;
  if (limit.rate.count == 0) return;
  paced_until += interval_ms(limit.rate);
  if (starts.empty() || now - starts.back().first > limit.rate.period_ms / groups_per_period)
    starts.push_back({now});
  starts.back().last = now;
  ++starts.back().count;
}

std::string encode(const LimitUse& use) {
  stored::LimitUse out;
  out.set_running(use.running);
  out.set_waiting(use.waiting);
  out.set_woken(use.woken);
  out.set_woken_at(use.woken_at);
  out.set_cancelled(use.cancelled);
  out.set_cancelled_until(use.cancelled_until);
  out.set_cancelled_ms(use.cancelled_ms);
  out.set_paced_until(use.paced_until);
  for (const LimitUse::Starts& group : use.starts) {
    stored::LimitUse::Starts& copy = *out.add_starts();
    copy.set_first(group.first);
    copy.set_last(group.last);
    copy.set_count(group.count);
  }
  return out.SerializeAsString();
}

LimitUse decode_limit_use(std::string_view bytes) {
  stored::LimitUse in;
  if (!in.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
    throw Error("a row of covey_limits is damaged");
  LimitUse use{in.running(),   in.waiting(),         in.woken(),        in.woken_at(),
               in.cancelled(), in.cancelled_until(), in.cancelled_ms(), in.paced_until()};
  for (const stored::LimitUse::Starts& group : in.starts())
    use.starts.push_back({group.first(), group.last(), group.count()});
  return use;
}

}  // namespace covey::store
