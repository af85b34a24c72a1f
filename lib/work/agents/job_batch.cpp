#include "agents/job_batch.h"

#include <fmt/core.h>

#include <algorithm>

namespace covey::agents {
namespace {

constexpr std::size_t max_batch_bytes = std::size_t{1} << 20;
/// A job becomes a dead letter once its node has died this often while running it. The first death
/// does not count, since another job of the same batch may have caused it.
constexpr int max_losses_alone = 3;

}  // namespace

NextSteps next_steps(const AgentSettings& settings, std::span<const Job> jobs,
                     const BatchResult& result, const std::string& node, SystemTime now) {
  NextSteps next{.put_off = result.put_off};
  for (const auto& [index, error, final] : result.failures) {
    Job job = jobs[index];
    if (final || job.attempt >= settings.max_attempts) {
      next.dead.push_back({std::move(job), error, node, now});
    } else {
      next.delay = back_off(settings, job.attempt++);
      next.retries.push_back(std::move(job));
    }
  }
  next.unstarted.assign(jobs.begin() + result.handled, jobs.end());
  return next;
}

Duration back_off(const AgentSettings& settings, int failures) {
  const Duration longest = std::max<Duration>(settings.retry_delay, std::chrono::minutes(1));
  return std::min(settings.retry_delay * (1 << std::clamp(failures - 1, 0, 16)), longest);
}

std::size_t batch_size(std::span<const Job> jobs, std::size_t wanted, int losses) {
  const std::size_t most = std::min(losses > 0 ? 1 : wanted, jobs.size());
  std::size_t count = 0;
  for (std::size_t bytes = 0; count < most && bytes < max_batch_bytes; ++count) {
    bytes += jobs[count].key.size() + jobs[count].data.size();
  }
  return count;
}

bool kills_its_node(int losses) {
  return losses > max_losses_alone;
}

DeadLetter letter_for_losses(Job job, const std::string& node, SystemTime now) {
  return {std::move(job), fmt::format("its node was lost {} times while it ran", max_losses_alone),
          node, now};
}

}  // namespace covey::agents
