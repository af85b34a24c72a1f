#include "agents/passes/crash_watch.h"

#include <fmt/core.h>

#include <utility>

namespace covey::agents {
namespace {

constexpr int crashes_before_watch = 2;
/// No more pages than this are ever unfinished, so the job that is looked for lies within them.
constexpr std::int64_t watched_pages = 5;

/// The crashes before the watch began count as the first loss, in which the job had company.
bool is_lethal(int crashes_alone) {
  return kills_its_node(crashes_alone + 1);
}

}  // namespace

void CrashWatch::resume_pass() {
  CrashRecord& crashes = record_.crashes;
  if (std::exchange(crashes.held, true)) {
    const std::string running = std::exchange(crashes.running, {});
    const bool moved = std::exchange(crashes.cursor, record_.cursor) != record_.cursor;
    crashes.in_a_row = moved && running.empty() ? 1 : crashes.in_a_row + 1;
    if (!running.empty() && is_lethal(++crashes.by_job[running])) crashes.in_a_row = 0;
  }
  if (crashes.in_a_row < crashes_before_watch || context_.settings.queue == "store") return;
  context_.solo.emplace();
  watch_until_ =
      record_.posted + watched_pages * static_cast<std::int64_t>(context_.settings.buffer);
  context_.log(LogLevel::warning,
               fmt::format("{} lock holders were lost at the same place in this pass, so this node "
                           "runs one job at a time to find out whether a job is the cause",
                           crashes.in_a_row));
}

void CrashWatch::end_pass() {
  context_.solo.reset();
  record_.crashes = {};
}

bool CrashWatch::advance(const PassRecord& saved) {
  if (!context_.solo) return false;
  CrashRecord& crashes = record_.crashes;
  if (record_.posted - record_.pending >= watch_until_) {
    context_.solo.reset();
    crashes.in_a_row = 0;
    crashes.running.clear();
    return false;
  }
  crashes.running = context_.solo->key;
  context_.solo->saved_key = saved.crashes.running;
  return !crashes.running.empty() && crashes.running != saved.crashes.running;
}

std::vector<DeadLetter> CrashWatch::take_lethal(std::vector<Job>& page) const {
  std::vector<DeadLetter> letters;
  const std::map<std::string, int>& by_job = record_.crashes.by_job;
  std::erase_if(page, [&](const Job& job) {
    const auto found = by_job.find(job.key);
    if (found == by_job.end() || !is_lethal(found->second)) return false;
    letters.push_back(letter_for_losses(job, context_.name(), context_.wall_time()));
    return true;
  });
  return letters;
}

void note_hand_over(PassRecord& record) {
  record.crashes.held = false;
  record.crashes.running.clear();
}

}  // namespace covey::agents
