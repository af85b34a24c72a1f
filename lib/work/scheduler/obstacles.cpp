#include "scheduler/obstacles.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "runtime/command.h"

namespace covey::scheduler {
namespace {

constexpr Duration program_check_interval = std::chrono::seconds(1);
/// A program may exist and still not start, as a script whose interpreter is missing does.
constexpr Duration failed_program_pause = std::chrono::seconds(3);
constexpr Duration shortage_rest = std::chrono::milliseconds(250);
constexpr Duration shortage_memory = std::chrono::seconds(2);

}  // namespace

void Obstacles::watch(std::set<std::string> programs) {
  if (std::erase_if(missing_, [&](const auto& entry) { return !programs.contains(entry.first); }) >
      0)
    changed_();
  std::erase_if(programs, [&](const std::string& program) { return missing_.contains(program); });
  unchecked_ = std::move(programs);
  tick();
}

void Obstacles::tick() {
  const TimePoint now = host_.now();
  if (!shortage_.empty() && now >= shortage_until_) {
    shortage_.clear();
    host_.log(LogLevel::info, "steps can be started again");
  }
  if (checking_) return;
  for (const auto& [program, cause] : missing_) {
    if (now >= next_check_[program]) unchecked_.insert(program);
  }
  if (!unchecked_.empty()) check();
}

void Obstacles::check() {
  checking_ = true;
  const auto causes = std::make_shared<std::map<std::string, std::string>>();
  for (const std::string& program : std::exchange(unchecked_, {})) (*causes)[program];
  host_.execute(
      [causes] {
        for (auto& [program, cause] : *causes) cause = runtime::program_fault(program);
      },
      [this, causes] {
        checking_ = false;
        for (const auto& [program, cause] : *causes) {
          next_check_[program] = host_.now() + program_check_interval;
          if (!cause.empty()) {
            set_missing(program, cause);
          } else if (missing_.erase(program) > 0) {
            changed_();
          }
        }
      },
      runtime::AtStop::abandon);
}

void Obstacles::set_missing(const std::string& program, const std::string& cause) {
  if (std::exchange(logged_[program], cause) != cause) {
    host_.log(LogLevel::warning,
              fmt::format("{}; its steps wait, or go to nodes that can run them", cause));
  }
  if (missing_.insert_or_assign(program, cause).second) changed_();
}

void Obstacles::ran(const std::string& program) {
  if (logged_.erase(program) > 0) host_.log(LogLevel::info, fmt::format("{} runs again", program));
}

void Obstacles::report(const process::Obstacle& obstacle) {
  const TimePoint now = host_.now();
  if (!obstacle.missing_program.empty()) {
    TimePoint& next_check = next_check_[obstacle.missing_program];
    next_check = std::max(next_check, now + std::max(failed_program_pause, obstacle.pause));
    return set_missing(obstacle.missing_program, obstacle.cause);
  }
  if (shortage_.empty()) {
    host_.log(LogLevel::warning,
              fmt::format("steps cannot be started, so work waits: {}", obstacle.cause));
  }
  shortage_ = obstacle.cause;
  shortage_until_ = now + shortage_memory;
  rest_until_ = now + shortage_rest;
}

}  // namespace covey::scheduler
