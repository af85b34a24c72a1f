#include "transports/loop.h"

#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/posix/stream_descriptor.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <deque>
#include <map>
#include <mutex>
#include <random>
#include <unordered_map>

#include "transports/addresses.h"
#include "transports/folder_disk.h"
#include "transports/helper_threads.h"
#include "transports/loop_parts.h"

namespace covey {
namespace {

constexpr Duration longest_poll = std::chrono::microseconds(100);
constexpr unsigned most_skipped_polls = 1024;

}  // namespace

struct Loop::Core {
  using Action = std::function<void()>;
  using Found = std::function<void(std::vector<Endpoint>)>;

  Core() {
    std::random_device device;
    std::seed_seq seed{device(), device(), device(), device(), device(), device()};
    generator.seed(seed);
  }

  /// Runs one callback, and then the actions that it asked for at the end of its turn.
  template <typename Callback>
  void take_turn(const Callback& callback) {
    const std::lock_guard lock(turn);
    other_thread_ran = false;
    callback();
    end_turn();
  }

  void end_turn() {
    while (!turn_ends.empty()) {
      TurnEnd* next = turn_ends.front();
      turn_ends.pop_front();
      next->requested_ = false;
      const auto action = next->action_;  // It may destroy its owner.
      action();
    }
  }

  /// Looks for work without sleeping, if that was asked for. Returns whether it ran a callback.
  /// After each attempt in vain it skips twice as many, so a slow peer or a shared core costs
  /// little.
  bool poll() {
    if (!std::exchange(poll_wanted, false) || ++skipped_polls <= polls_to_skip) return false;
    skipped_polls = 0;
    for (const TimePoint end = Clock::now() + longest_poll; Clock::now() < end && !io.stopped();) {
      if (io.poll_one() == 0) continue;
      polls_to_skip /= 2;
      return true;
    }
    polls_to_skip = std::min(most_skipped_polls, 2 * polls_to_skip + 1);
    return false;
  }

  /// All timers share one system timer, which is set again only for an earlier time. So starting
  /// and cancelling a timer, which reliable layers do for each batch, rarely costs a system call.
  void wake_by(TimePoint due) {
    if (due >= wake_at) return;
    wake_at = due;
    waker.expires_at(due);
    waker.async_wait([this](std::error_code cancelled) {
      if (!cancelled) take_turn([this] { fire_timers(); });
    });
  }

  void fire_timers() {
    const TimePoint now = Clock::now();
    while (!schedule.empty() && schedule.begin()->first.first <= now && !io.stopped()) {
      const auto timer = schedule.extract(schedule.begin());
      due_times.erase(timer.key().second);
      timer.mapped()();
    }
    wake_at = TimePoint::max();
    if (!schedule.empty()) wake_by(schedule.begin()->first.first);
  }

  /// Runs an action of `waiting`, unless it has been cancelled.
  void fire(TimerId id) {
    if (const auto entry = waiting.extract(id)) entry.mapped()();
  }

  TimerId next_id() { return TimerId{++last_id}; }

  asio::io_context io{1};
  asio::executor_work_guard<asio::io_context::executor_type> keep_running{io.get_executor()};
  std::mt19937_64 generator;
  std::deque<TurnEnd*> turn_ends;
  /// Held by the thread that runs a callback, and not while the loop waits.
  std::mutex turn;
  bool running = false;
  bool other_thread_ran = false;  ///< Since the loop's own last turn.
  // Only the loop's own thread uses these three.
  bool poll_wanted = false;
  unsigned skipped_polls = 0;
  unsigned polls_to_skip = 0;

  asio::steady_timer waker{io};
  TimePoint wake_at = TimePoint::max();
  std::uint64_t last_id = 0;
  std::map<std::pair<TimePoint, TimerId>, Action> schedule;
  std::unordered_map<TimerId, TimePoint> due_times;
  std::unordered_map<TimerId, Action> waiting;  ///< Timers without delay, and the ends of jobs.

  std::map<std::string, std::vector<std::pair<std::uint16_t, Found>>> look_ups;
  HelperThreads helpers;
};

Loop::Loop() : core_(std::make_unique<Core>()) {}

Loop::~Loop() = default;

void Loop::run() {
  const auto set_running = [this](bool running) {
    const std::lock_guard lock(core_->turn);
    core_->running = running;
  };
  try {
    core_->take_turn([this] { core_->running = true; });
    while (core_->poll() || core_->io.run_one() > 0) {
    }
  } catch (...) {
    set_running(false);
    throw;
  }
  set_running(false);
  core_->io.restart();
}

bool Loop::try_turn(const std::function<void()>& action) {
  // The action may come back here, and a thread must not try a mutex that it holds.
  thread_local bool in_turn = false;
  if (in_turn) return false;
  const std::unique_lock lock(core_->turn, std::try_to_lock);
  if (!lock || !core_->running || core_->io.stopped() ||
      std::exchange(core_->other_thread_ran, true)) {
    return false;
  }
  in_turn = true;
  const std::unique_ptr<bool, void (*)(bool*)> reset(&in_turn, [](bool* flag) { *flag = false; });
  action();
  core_->end_turn();
  return true;
}

void Loop::poll_next() {
  core_->poll_wanted = true;
}

void Loop::stop() {
  core_->io.stop();
}

void Loop::post(std::function<void()> action) {
  asio::post(core_->io, [core = core_.get(), due = std::move(action)] { core->take_turn(due); });
}

TimerId Loop::start_timer(Duration delay, std::function<void()> action) {
  const TimerId id = core_->next_id();
  if (delay <= Duration::zero()) {
    core_->waiting.emplace(id, std::move(action));
    post([core = core_.get(), id] { core->fire(id); });
    return id;
  }
  const TimePoint start = now();
  const TimePoint due = start + std::min(delay, TimePoint::max() - start);
  core_->schedule.emplace(std::pair(due, id), std::move(action));
  core_->due_times.emplace(id, due);
  core_->wake_by(due);
  return id;
}

void Loop::cancel_timer(TimerId timer) {
  if (const auto due = core_->due_times.extract(timer)) {
    core_->schedule.erase({due.mapped(), timer});
  } else {
    core_->waiting.erase(timer);
  }
}

std::uint64_t Loop::random() {
  return core_->generator();
}

void Loop::run_off_loop(std::function<void()> job, std::function<void()> done) {
  const TimerId id = core_->next_id();
  core_->waiting.emplace(id, std::move(done));
  core_->helpers.run(std::move(job), [core = core_.get(), id] {
    asio::post(core->io, [core, id] { core->take_turn([&] { core->fire(id); }); });
  });
}

std::shared_ptr<Disk> Loop::open_disk(const std::string& folder) {
  return open_folder(folder);
}

void Loop::resolve(const HostPort& host, std::function<void(std::vector<Endpoint>)> done) {
  if (const auto literal = Endpoint::parse(host.host, host.port)) {
    post([literal, report = std::move(done)] { report({*literal}); });
    return;
  }
  // Requests for one name share a look-up, so a name that hangs holds one thread and no more.
  auto& requests = core_->look_ups[host.host];
  requests.emplace_back(host.port, std::move(done));
  if (requests.size() > 1) return;
  auto found = std::make_shared<std::vector<Endpoint>>();
  run_off_loop([found, name = host.host] { *found = look_up_host(name); },
               [this, found, name = host.host] {
                 const auto answered = core_->look_ups.extract(name);
                 for (const auto& [port, report] : answered.mapped()) {
                   for (Endpoint& endpoint : *found) endpoint.port = port;
                   report(*found);
                 }
               });
}

TurnEnd::~TurnEnd() {
  if (requested_) std::erase(loop_.core_->turn_ends, this);
}

void TurnEnd::request() {
  if (!std::exchange(requested_, true)) loop_.core_->turn_ends.push_back(this);
}

struct Descriptor::State : std::enable_shared_from_this<State> {
  using Handle = asio::posix::basic_stream_descriptor<asio::io_context::executor_type>;

  State(Loop::Core& loop, int descriptor) : core(loop), handle(loop.io, descriptor) {}

  void wait(Handle::wait_type kind, std::function<void()> action) {
    handle.async_wait(
        kind, [&loop = core, owner = weak_from_this(), ready = std::move(action)](std::error_code) {
          loop.take_turn([&] {
            if (!owner.expired()) ready();
          });
        });
  }

  Loop::Core& core;
  Handle handle;
};

Descriptor::Descriptor(Loop& loop, int descriptor)
    : state_(std::make_shared<State>(*loop.core_, descriptor)) {}
Descriptor::Descriptor(Descriptor&&) noexcept = default;
Descriptor& Descriptor::operator=(Descriptor&&) noexcept = default;
Descriptor::~Descriptor() = default;

int Descriptor::get() const {
  return state_->handle.native_handle();
}

void Descriptor::when_readable(std::function<void()> action) {
  state_->wait(State::Handle::wait_read, std::move(action));
}

void Descriptor::when_writable(std::function<void()> action) {
  state_->wait(State::Handle::wait_write, std::move(action));
}

}  // namespace covey
