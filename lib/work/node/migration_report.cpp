#include "node/migration_report.h"

#include <fmt/core.h>

#include <algorithm>

namespace covey::node {

std::vector<config::KeyReport> keys_of_kind(const std::vector<config::KeyReport>& report,
                                            config::KeyKind kind) {
  std::vector<config::KeyReport> keys;
  std::ranges::copy_if(report, std::back_inserter(keys),
                       [&](const config::KeyReport& key) { return key.kind() == kind; });
  std::ranges::stable_partition(
      keys, [](const config::KeyReport& key) { return key.code != config::KeyReason::unknown; });
  return keys;
}

void log_not_carried_over(const config::Settings& keys, const LogSink& log) {
  constexpr std::size_t most_named = 100;
  const auto lost = keys_of_kind(keys.report(), config::KeyKind::not_carried_over);
  for (std::size_t i = 0; i < std::min(lost.size(), most_named); ++i) {
    const char* const stop = lost[i].reason.ends_with('?') ? "" : ".";
    log(LogLevel::warning, fmt::format("{}{} {}", lost[i].to_string(), stop, lost[i].advice));
  }
  if (lost.size() <= most_named) return;
  log(LogLevel::warning,
      fmt::format("{} more keys are not carried over; `covey config check` lists them",
                  lost.size() - most_named));
}

}  // namespace covey::node
