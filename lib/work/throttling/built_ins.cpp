#include "throttling/built_ins.h"

#include <fmt/core.h>
#include <malloc.h>

#include <thread>
#include <utility>

#include "throttling/host_usage.h"
#include "throttling/schedule.h"

namespace covey::throttling {
namespace {

/// The base of the built-in plug-ins. One measurement gives both the decision and its reason, and
/// an empty reason means that the node may take work.
class BuiltIn : public ThrottlingPlugin {
 public:
  bool accepts_new_jobs() final {
    reason_ = refusal_reason();
    return reason_.empty();
  }
  std::string reason() const final { return reason_; }

 private:
  virtual std::string refusal_reason() = 0;

  std::string reason_;
};

class MemoryThreshold final : public BuiltIn {
 public:
  MemoryThreshold(const MemorySettings& settings, ReleaseHooks hooks, std::filesystem::path root)
      : settings_(settings), hooks_(std::move(hooks)), root_(std::move(root)) {}

 private:
  std::string refusal_reason() override {
    const MemoryUse use = settings_.limit > 0 ? MemoryUse{resident_bytes(root_), settings_.limit}
                                              : fullest_memory(root_);
    if (use.percent() < settings_.threshold) {
      refusals_ = 0;
      return {};
    }
    auto reason = fmt::format("{:.0f}% of {} MB is in use, and the threshold is {}%", use.percent(),
                              use.limit / 1'000'000, settings_.threshold);
    if (++refusals_ < settings_.max_times_false) return reason;
    refusals_ = 0;
    return release() ? reason : reason + "; a release hook failed";
  }

  /// Runs the release hooks, and returns freed memory to the system. Returns false if a hook threw;
  /// the remaining hooks still run, and the node still refuses work.
  bool release() const {
    bool succeeded = true;
    for (const auto& hook : hooks_) {
      try {
        hook();
      } catch (...) {
        succeeded = false;
      }
    }
    ::malloc_trim(0);
    return succeeded;
  }

  MemorySettings settings_;
  ReleaseHooks hooks_;
  std::filesystem::path root_;
  int refusals_ = 0;
};

class CpuThreshold final : public BuiltIn {
 public:
  CpuThreshold(double threshold, std::filesystem::path root)
      : threshold_(threshold), root_(std::move(root)) {}

 private:
  /// The busy percentage is computed over at least this many clock ticks, since fewer would make it
  /// too coarse.
  static constexpr std::int64_t min_ticks = 10;

  std::string refusal_reason() override {
    if (!last_) {
      last_ = cpu_ticks(root_);
      std::this_thread::sleep_for(std::chrono::milliseconds(150));
    }
    const CpuTicks now = cpu_ticks(root_);
    if (const auto ticks = now.total - last_->total; ticks >= min_ticks) {
      percent_ = 100.0 * static_cast<double>(now.busy - last_->busy) / static_cast<double>(ticks);
      last_ = now;
    }
    if (percent_ < threshold_) return {};
    return fmt::format("the host is {:.0f}% busy, and the threshold is {}%", percent_, threshold_);
  }

  double threshold_;
  std::filesystem::path root_;
  std::optional<CpuTicks> last_;
  double percent_ = 0;
};

class FreeDisk final : public BuiltIn {
 public:
  explicit FreeDisk(DiskSettings settings) : settings_(std::move(settings)) {}

 private:
  std::string refusal_reason() override {
    const auto available = std::filesystem::space(settings_.path).available;
    if (std::cmp_greater_equal(available, settings_.min_free)) return {};
    return fmt::format("{} has {} MB free, and needs {} MB", settings_.path, available / 1'000'000,
                       settings_.min_free / 1'000'000);
  }

  DiskSettings settings_;
};

class TimeWindows final : public BuiltIn {
 public:
  explicit TimeWindows(const WindowSettings& settings) : schedule_(settings) {}

 private:
  std::string refusal_reason() override {
    return schedule_.refusal_reason(std::chrono::system_clock::now());
  }

  Schedule schedule_;
};

}  // namespace

Throttles make_built_ins(const Settings& settings, const ReleaseHooks& hooks,
                         const std::filesystem::path& root) {
  Throttles all;
  if (settings.memory) {
    all["memory"] = std::make_shared<MemoryThreshold>(*settings.memory, hooks, root);
  }
  if (settings.cpu_threshold) {
    all["cpu"] = std::make_shared<CpuThreshold>(*settings.cpu_threshold, root);
  }
  if (settings.disk) all["disk"] = std::make_shared<FreeDisk>(*settings.disk);
  if (settings.windows) all["windows"] = std::make_shared<TimeWindows>(*settings.windows);
  return all;
}

}  // namespace covey::throttling
