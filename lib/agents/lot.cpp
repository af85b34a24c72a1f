#include "agents/lot.h"

#include <fmt/core.h>

#include <algorithm>

namespace covey::agents {
namespace {

constexpr std::size_t max_lot_bytes = std::size_t{1} << 20;
/// The first loss may be in company, and so proves nothing.
constexpr int max_losses_alone = 3;

}  // namespace

Verdict judge(const AgentSettings& settings, std::span<const Job> jobs, const Outcome& outcome,
              const std::string& node) {
  Verdict verdict;
  for (const auto& [index, error] : outcome.failures) {
    Job job = jobs[index];
    if (job.attempt >= settings.max_attempts) {
      verdict.dead.push_back({std::move(job), error, node, std::chrono::system_clock::now()});
    } else {
      verdict.delay = back_off(settings, job.attempt++);
      verdict.retries.push_back(std::move(job));
    }
  }
  verdict.unstarted.assign(jobs.begin() + outcome.handled, jobs.end());
  return verdict;
}

Duration back_off(const AgentSettings& settings, int failures) {
  const Duration longest = std::max<Duration>(settings.retry_delay, std::chrono::minutes(1));
  return std::min(settings.retry_delay * (1 << std::clamp(failures - 1, 0, 16)), longest);
}

std::size_t lot_size(std::span<const Job> jobs, std::size_t wanted, int losses) {
  const std::size_t most = std::min(losses > 0 ? 1 : wanted, jobs.size());
  std::size_t count = 0;
  for (std::size_t bytes = 0; count < most && bytes < max_lot_bytes; ++count) {
    bytes += jobs[count].key.size() + jobs[count].data.size();
  }
  return count;
}

bool is_lethal(int losses) {
  return losses > max_losses_alone;
}

DeadLetter lethal_letter(Job job, const std::string& node) {
  return {std::move(job), fmt::format("its node was lost {} times while it ran", max_losses_alone),
          node, std::chrono::system_clock::now()};
}

}  // namespace covey::agents
