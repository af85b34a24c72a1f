#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <random>
#include <string_view>
#include <vector>

#include "covey/clock.h"

namespace covey::sim {

/// Whatever is due in a process waits while it is paused, and is dropped once it is dead.
struct Process {
  bool alive = true;
  bool paused = false;
  std::deque<std::function<void()>> overdue;
};

/// The virtual clock, the only source of chance, and the trace. One seed gives one run.
class Timeline {
 public:
  explicit Timeline(std::uint64_t seed) : random_(seed) {}

  TimePoint now() const { return now_; }
  /// Actions that are due at the same time run in the order given. `process` may be null.
  void after(Duration delay, std::shared_ptr<Process> process, std::function<void()> action);
  void run_for(Duration duration);
  void resume(const std::shared_ptr<Process>& process);

  // The standard distributions differ between libraries, so these are spelled out.
  std::uint64_t random() { return random_(); }
  std::size_t below(std::size_t bound) { return random() % bound; }
  bool chance(double share) {
    return share > 0 && static_cast<double>(random() >> 11) * 0x1p-53 < share;
  }
  Duration up_to(Duration most) { return most > Duration{} ? Duration(below(most.count())) : most; }

  /// Adds to the trace. Lines also go to the sink, with the time.
  void note(std::string_view line);
  void note(std::uint64_t fact);
  void set_trace_sink(std::function<void(std::string_view)> sink) { sink_ = std::move(sink); }
  std::uint64_t trace_digest() const { return digest_; }

 private:
  struct Due {
    TimePoint time;
    std::uint64_t order;
    std::size_t job;

    auto operator<=>(const Due&) const = default;
  };
  struct Job {
    std::shared_ptr<Process> process;
    std::function<void()> action;
  };

  static constexpr TimePoint start{std::chrono::hours(1)};

  TimePoint now_ = start;
  std::mt19937_64 random_;
  std::vector<Due> heap_;
  std::vector<Job> jobs_;
  std::vector<std::size_t> free_jobs_;
  std::uint64_t scheduled_ = 0;
  std::uint64_t digest_ = 0;
  std::function<void(std::string_view)> sink_;
};

}  // namespace covey::sim
