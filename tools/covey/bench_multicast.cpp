#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <ctime>
#include <map>
#include <mutex>

#include "base/limits.h"
#include "bench_group.h"
#include "bench_process.h"
#include "bench_sockets.h"

namespace covey::tool {
namespace {

/// Each message starts with its number. This bit marks a sender's last one of a round.
constexpr std::uint64_t last_of_round = std::uint64_t{1} << 63;

struct FloodResult {
  std::uint64_t sent = 0;
  std::uint64_t delivered = 0;
  std::uint64_t wrong = 0;  ///< Out of order, twice, or of another size.
  TimePoint finished;
  double cpu_seconds = 0;
  std::uint64_t peak_resident_bytes = 0;
};

/// Checks and counts what one member is delivered.
class FloodTally {
 public:
  explicit FloodTally(std::size_t size) : size_(size) {}

  void count(const Message& message) {
    if (message.from.id != sender_) {
      sender_ = message.from.id;
      next_ = &expected_[sender_];
    }
    std::uint64_t number = 0;
    std::memcpy(&number, message.data.data(), std::min(sizeof number, message.data.size()));
    round_.wrong += (number & ~last_of_round) != (*next_)++ || message.data.size() != size_ ? 1 : 0;
    ++round_.delivered;
    if ((number & last_of_round) == 0) return;
    const std::lock_guard lock(mutex_);
    round_.finished = Clock::now();
    ++finished_senders_;
    changed_.notify_one();
  }

  /// No sender starts the next round before every member has returned from this.
  FloodResult await_round(std::size_t senders, TimePoint end) {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_until(lock, end + std::chrono::minutes(1),
                             [&] { return finished_senders_ == senders; })) {
      throw Error("the last messages did not arrive within a minute");
    }
    finished_senders_ = 0;
    return std::exchange(round_, {});
  }

 private:
  std::size_t size_;
  std::map<MemberId, std::uint64_t> expected_;
  MemberId sender_{};
  std::uint64_t* next_ = nullptr;
  FloodResult round_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t finished_senders_ = 0;
};

void flood(Channel& channel, std::string& message, std::uint64_t& next, TimePoint end) {
  // Reading the clock costs about as much as sending a small message.
  const std::uint64_t between_readings = std::max<std::size_t>(1, 65'536 / message.size());
  std::uint64_t until_reading = 1;
  for (bool last = false; !last; ++next) {
    if (--until_reading == 0) {
      until_reading = between_readings;
      last = Clock::now() >= end;
    }
    const std::uint64_t number = last ? next | last_of_round : next;
    std::memcpy(message.data(), &number, sizeof number);
    if (const Status status = channel.multicast(message); status != Status::ok) {
      throw Error(fmt::format("a multicast failed: {}", to_string(status)));
    }
  }
}

rusage own_usage() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage;
}

class MulticastBench : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = group_.options();
    all.insert(all.end(), {{"--size", &size_, "Bytes in a message"},
                           {"--members", &members_, "How many processes"},
                           {"--senders", &senders_, "How many of them send"},
                           {"--seconds", &seconds_, "How long to measure, after a warm-up"},
                           {"--json", &json_, "Print the figures as JSON"}});
    return all;
  }

  int run() override {
    check_bench_range("--size", size_, sizeof last_of_round, limits::message_bytes);
    check_bench_range("--members", members_, 2, 64);
    check_bench_range("--senders", senders_, 1, members_);
    check_bench_range("--seconds", seconds_, 0.01, 3600);
    group_.prepare(members_);
    const Figures covey = measure();
    const SocketLoad load{static_cast<std::size_t>(members_), static_cast<std::size_t>(senders_),
                          from_seconds(seconds_ * 0.6)};
    const double bytes_per_second =
        group_.udp() ? udp_socket_rate(load, group_.datagram_bytes()) : tcp_socket_rate(load);
    report(covey, bytes_per_second / size_);
    return 0;
  }

 private:
  struct Figures {
    std::uint64_t messages = 0;
    double per_second = 0;
    double cpu_ns_per_delivery = 0;
    std::uint64_t peak_resident_bytes = 0;
  };

  [[noreturn]] void be_member(std::int64_t index, const BenchLink& link) const {
    FloodTally tally(size_);
    ChannelOptions options = group_.member(index);
    options.on_message = [&](const Message& message) { tally.count(message); };
    Channel channel(std::move(options));
    join_whole_group(channel, members_);
    link.send(true);
    std::string message(size_, 'x');
    for (std::uint64_t next = 0;;) {
      const auto end = link.receive<TimePoint>(std::chrono::minutes(5));
      const std::uint64_t first = next;
      const std::clock_t cpu = std::clock();
      if (index < senders_) flood(channel, message, next, end);
      FloodResult result = tally.await_round(senders_, end);
      result.sent = next - first;
      result.cpu_seconds = static_cast<double>(std::clock() - cpu) / CLOCKS_PER_SEC;
      result.peak_resident_bytes = own_usage().ru_maxrss * 1024;
      link.send(result);
    }
  }

  Figures measure() const {
    BenchProcesses members;
    for (std::int64_t index = 0; index < members_; ++index) {
      members.push_back(
          std::make_unique<BenchProcess>([&](const BenchLink& link) { be_member(index, link); }));
    }
    for (const auto& member : members) member->link().receive<bool>();
    run_round(members, from_seconds(std::min(seconds_ / 4, 1.0)));
    return run_round(members, from_seconds(seconds_));
  }

  static Figures run_round(const BenchProcesses& members, Duration duration) {
    const TimePoint start = Clock::now();
    for (const auto& member : members) member->link().send(start + duration);
    Figures figures;
    std::vector<FloodResult> results;
    for (const auto& member : members) {
      results.push_back(member->link().receive<FloodResult>(duration + std::chrono::minutes(2)));
      figures.messages += results.back().sent;
    }
    const auto messages = static_cast<double>(figures.messages);
    TimePoint finished = start;
    for (const FloodResult& result : results) {
      if (result.delivered != figures.messages || result.wrong != 0) {
        throw Error(
            fmt::format("of {} messages a member got {}, {} of them out of order or changed",
                        figures.messages, result.delivered, result.wrong));
      }
      finished = std::max(finished, result.finished);
      figures.cpu_ns_per_delivery += result.cpu_seconds * 1e9 / messages / results.size();
      figures.peak_resident_bytes =
          std::max(figures.peak_resident_bytes, result.peak_resident_bytes);
    }
    figures.per_second = messages / in_seconds(finished - start);
    return figures;
  }

  void report(const Figures& covey, double limit) const {
    if (json_) {
      fmt::print(R"({{"transport":"{}","size":{},"members":{},"senders":{},"messages":{},)"
                 R"("messages_per_second":{:.0f},"socket_limit_per_second":{:.0f},)"
                 R"("cpu_ns_per_delivery":{:.1f},"peak_resident_bytes":{}}})"
                 "\n",
                 group_.transport(), size_, members_, senders_, covey.messages, covey.per_second,
                 limit, covey.cpu_ns_per_delivery, covey.peak_resident_bytes);
      return;
    }
    fmt::print("{}, {} members, {} sending, {} bytes a message\n", group_.transport(), members_,
               senders_, size_);
    fmt::print(
        "Covey         {:>11.0f} messages/s at the slowest member, {:.0f}% of bare sockets\n",
        covey.per_second, 100 * covey.per_second / limit);
    fmt::print("bare sockets  {:>11.0f} messages/s\n", limit);
    fmt::print(
        "{} messages reached every member in order; {:.0f} ns of CPU a delivery; at most "
        "{:.0f} MB resident\n",
        covey.messages, covey.cpu_ns_per_delivery, covey.peak_resident_bytes / 1e6);
  }

  BenchGroup group_;
  std::int64_t size_ = 100;
  std::int64_t members_ = 3;
  std::int64_t senders_ = 1;
  double seconds_ = 5;
  bool json_ = false;
};

const Registered<MulticastBench> multicast_bench(
    "bench multicast", "Measure reliable multicast between processes, beside bare sockets");

}  // namespace
}  // namespace covey::tool
