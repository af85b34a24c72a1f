#include "throttling/checker.h"

#include <fmt/core.h>

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

#include "config/text.h"
#include "throttling/built_ins.h"

namespace covey::throttling {

struct Answer {
  std::optional<std::string> refusal;
  std::string fault;
};

namespace {

/// A reason travels in every load announcement.
constexpr std::size_t max_reason_bytes = 200;

std::string one_line(std::string text) {
  if (text.size() > max_reason_bytes) {
    std::size_t end = max_reason_bytes;
    while (end > 0 && (text[end] & 0xc0) == 0x80) --end;
    text.resize(end);
  }
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  return text;
}

Answer ask(const std::string& name, ThrottlingPlugin& plugin) {
  try {
    if (plugin.accepts_new_jobs()) return {};
    const std::string reason = one_line(plugin.reason());
    return {.refusal = reason.empty() ? name : fmt::format("{}: {}", name, reason)};
  } catch (const std::exception& error) {
    return {.fault = "failed: " + one_line(error.what())};
  } catch (...) {
    return {.fault = "failed"};
  }
}

}  // namespace

/// A plug-in's place on the panel, from when its thread starts until that ends.
struct Seat {
  std::string name;
  bool built_in = false;
  bool dismissed = false;
  std::optional<TimePoint> asked;  ///< Set while an answer is awaited.
  std::optional<Answer> answer;    ///< The latest.
};

/// All that a plug-in's thread touches, since it may outlive its checker.
struct Bench {
  void serve(std::list<Seat>::iterator seat, std::shared_ptr<ThrottlingPlugin> plugin) {
    std::unique_lock lock(mutex);
    while (!seat->dismissed) {
      const TimePoint began = seat->asked.emplace(Clock::now());
      const std::uint64_t settings_seen = settings_version;
      changed.notify_all();
      lock.unlock();
      Answer answer = ask(seat->name, *plugin);
      lock.lock();
      seat->answer = std::move(answer);
      seat->asked.reset();
      changed.notify_all();
      woken.wait_until(lock, began + period,
                       [&] { return seat->dismissed || settings_version != settings_seen; });
    }
    lock.unlock();
    plugin.reset();
    lock.lock();
    seats.erase(seat);
    changed.notify_all();
  }

  bool hangs(const Seat& seat) const { return seat.asked && Clock::now() >= *seat.asked + timeout; }

  /// Returns when a seat changes, or might have begun to hang.
  void await_change(std::unique_lock<std::mutex>& lock) {
    TimePoint until = Clock::now() + timeout;
    for (const Seat& seat : seats) {
      if (seat.asked && !hangs(seat)) until = std::min(until, *seat.asked + timeout);
    }
    changed.wait_until(lock, until);
  }

  std::mutex mutex;
  std::condition_variable changed;  ///< For the checker.
  std::condition_variable woken;    ///< For the plug-ins' threads.
  std::list<Seat> seats;
  Duration period{};
  Duration timeout{};
  std::uint64_t settings_version = 0;
};

struct Finding {
  std::optional<std::string> refusal;
  std::map<std::string, std::string> faults;  ///< By plug-in.

  bool operator==(const Finding&) const = default;
};

namespace {

/// Nothing while a first answer is still due.
std::optional<Finding> sum_up(const Bench& bench) {
  Finding finding;
  std::vector<std::string> refusals;
  // A plug-in that gives no answer has not agreed, and what it guards may be what broke it.
  const auto fail = [&](const Seat& seat, const std::string& fault) {
    finding.faults[seat.name] = fault;
    refusals.push_back(fmt::format("{} {}", seat.name, fault));
  };
  for (const Seat& seat : bench.seats) {
    if (seat.dismissed) continue;
    if (bench.hangs(seat)) {
      fail(seat, "does not answer");
    } else if (!seat.answer) {
      return std::nullopt;
    } else if (seat.answer->refusal) {
      refusals.push_back(*seat.answer->refusal);
    } else if (!seat.answer->fault.empty()) {
      fail(seat, seat.answer->fault);
    }
  }
  if (!refusals.empty()) finding.refusal = config::join(refusals, "; ");
  return finding;
}

std::string fault_line(const std::string& name, const std::string& fault) {
  return fmt::format("the throttling plug-in {} {}", name, fault);
}

}  // namespace

class Checker::Panel {
 public:
  Panel(const Settings& settings, const Extensions& extensions, LogSink log, Listener listener)
      : hooks_(extensions.release_hooks), log_(std::move(log)), listener_(std::move(listener)) {
    reconfigure(settings);
    std::unique_lock lock(bench_->mutex);
    for (const auto& [name, plugin] : extensions.throttles) seat(name, plugin, false);
    while (!(told_ = sum_up(*bench_))) bench_->await_change(lock);
    lock.unlock();
    report({}, *told_);
    listener_(told_->refusal);
    watcher_ = std::thread([this] { watch(); });
  }

  ~Panel() {
    std::unique_lock lock(bench_->mutex);
    stopping_ = true;
    for (Seat& seat : bench_->seats) seat.dismissed = true;
    bench_->woken.notify_all();
    bench_->changed.notify_all();
    const auto hangs = [&](const Seat& seat) { return bench_->hangs(seat); };
    while (!std::ranges::all_of(bench_->seats, hangs)) bench_->await_change(lock);
    lock.unlock();
    watcher_.join();
  }

  void reconfigure(const Settings& settings) {
    const Throttles built_ins = make_built_ins(settings, hooks_);
    const std::lock_guard lock(bench_->mutex);
    bench_->period = settings.period;
    bench_->timeout = settings.timeout;
    ++bench_->settings_version;
    for (Seat& seat : bench_->seats) seat.dismissed |= seat.built_in;
    for (const auto& [name, plugin] : built_ins) seat(name, plugin, true);
    bench_->woken.notify_all();
    bench_->changed.notify_all();
  }

  std::vector<std::string> faults() const {
    const std::lock_guard lock(bench_->mutex);
    std::vector<std::string> lines;
    lines.reserve(told_->faults.size());
    for (const auto& [name, fault] : told_->faults) lines.push_back(fault_line(name, fault));
    return lines;
  }

 private:
  void seat(const std::string& name, const std::shared_ptr<ThrottlingPlugin>& plugin,
            bool built_in) {
    if (!plugin) return;
    const auto place = bench_->seats.insert(bench_->seats.end(), {name, built_in});
    std::thread(&Bench::serve, bench_, place, plugin).detach();
  }

  void watch() {
    std::unique_lock lock(bench_->mutex);
    while (!stopping_) {
      const auto finding = sum_up(*bench_);
      if (!finding || finding == told_) {
        bench_->await_change(lock);
        continue;
      }
      const Finding before = std::exchange(*told_, *finding);
      lock.unlock();
      report(before, *finding);
      if (finding->refusal != before.refusal) listener_(finding->refusal);
      lock.lock();
    }
  }

  /// A reason or an error may differ at every check, so only their coming and going is logged.
  void report(const Finding& before, const Finding& now) const {
    if (!log_) return;
    for (const auto& [name, fault] : now.faults) {
      if (before.faults.contains(name)) continue;
      log_(LogLevel::warning, fault_line(name, fault) + "; it counts as refusing work");
    }
    for (const auto& [name, fault] : before.faults) {
      if (!now.faults.contains(name)) log_(LogLevel::info, fault_line(name, "works again"));
    }
    if (now.refusal.has_value() == before.refusal.has_value()) return;
    log_(LogLevel::info, now.refusal ? "throttled by " + *now.refusal : "no longer throttled");
  }

  const std::shared_ptr<Bench> bench_ = std::make_shared<Bench>();
  const ReleaseHooks hooks_;
  const LogSink log_;
  const Listener listener_;
  std::optional<Finding> told_;
  bool stopping_ = false;
  std::thread watcher_;
};

Checker::Checker(const Settings& settings, const Extensions& extensions, LogSink log,
                 Listener listener)
    : panel_(std::make_unique<Panel>(settings, extensions, std::move(log), std::move(listener))) {}

Checker::~Checker() = default;

void Checker::reconfigure(const Settings& settings) {
  panel_->reconfigure(settings);
}

std::vector<std::string> Checker::faults() const {
  return panel_->faults();
}

}  // namespace covey::throttling
