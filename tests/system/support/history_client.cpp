// A member that performs random operations for ever, and prints a line when each begins and ends.
// Usage: history_client STACK NAME [stale]. With "stale", it answers some reads from memory.
#include <covey/coordination.h>

#include <cstdio>
#include <random>
#include <thread>

namespace {

using namespace std::chrono_literals;

long long nanoseconds(covey::TimePoint time = covey::Clock::now()) {
  return time.time_since_epoch() / 1ns;
}

void print(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

class Worker {
 public:
  Worker(covey::Coordination group, std::string name, bool stale)
      : group_(std::move(group)), name_(std::move(name)), stale_(stale) {}

  [[noreturn]] void run() {
    for (;; std::this_thread::sleep_for(1ms * (dice_() % 20))) {
      id_ = name_ + "-" + std::to_string(++number_);
      // New keys every few seconds keep the operations with no known end few for each.
      const std::string key =
          std::to_string(nanoseconds() / 4'000'000'000) + "/" + std::to_string(dice_() % 2);
      try {
        end(perform(key));
      } catch (const covey::CoordinationError& error) {
        if (error.kind() == covey::CoordinationError::Kind::unavailable) end("failed");
      }
    }
  }

 private:
  void begin(const std::string& operation) const {
    print("begin " + id_ + " " + std::to_string(nanoseconds()) + " " + operation);
  }
  void end(const std::string& result) const {
    print("end " + id_ + " " + std::to_string(nanoseconds()) + " " + result);
  }

  std::string perform(const std::string& key) {
    const auto kind = dice_() % 10;
    std::string& seen = seen_.try_emplace(key, "none").first->second;
    if (kind < 2) {
      begin("put k" + key + " " + id_);
      group_.put(key, id_);
      return "ok";
    }
    if (kind < 3) {
      begin("cas k" + key + " " + seen + " " + id_);
      const auto expected = seen == "none" ? std::nullopt : std::optional<std::string_view>(seen);
      return group_.compare_and_swap(key, expected, id_) ? "yes" : "no";
    }
    if (kind < 7) {
      begin("get k" + key);
      return stale_ && dice_() % 4 == 0 ? seen : seen = group_.get(key).value_or("none");
    }
    if (kind < 8) {
      begin("add c" + key);
      return std::to_string(group_.add(key));
    }
    if (kind < 9) {
      begin("count c" + key);
      return std::to_string(group_.count(key));
    }
    return hold_lock();
  }

  /// Gives the token, and two times between which it knew that it held the lock.
  std::string hold_lock() {
    begin("lock l");
    const auto lock = group_.try_lock("lock", 100ms, {.lease = 1s});
    if (!lock) return "failed";
    const long long first = nanoseconds();
    long long last = 0;
    for (auto left = 1 + dice_() % 10; left > 0; --left, std::this_thread::sleep_for(1ms)) {
      if (const long long now = nanoseconds(); lock->held()) last = now;
    }
    if (last == 0) return "failed";
    return std::to_string(lock->token()) + " " + std::to_string(first) + " " + std::to_string(last);
  }

  const covey::Coordination group_;
  const std::string name_;
  const bool stale_;
  std::mt19937 dice_{std::random_device()()};
  std::map<std::string, std::string> seen_;
  std::uint64_t number_ = 0;
  std::string id_;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  covey::Channel channel({.stack = argv[1],
                          .cluster = "history",
                          .name = argv[2],
                          .log = [](auto /*level*/, std::string_view text) {
                            std::fprintf(stderr, "%.*s\n", static_cast<int>(text.size()),
                                         text.data());
                          }});
  channel.connect();
  const covey::Coordination group(channel, 1500ms);
  const std::string name = argv[2] + ("." + std::to_string(nanoseconds() / 1'000'000));
  const auto work = [&](const char* thread) { Worker(group, name + thread, argc > 3).run(); };
  const std::jthread other(work, "a");
  work("b");
}
