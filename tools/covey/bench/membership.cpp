#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <csignal>
#include <thread>
#include <utility>

#include "bench/child_process.h"
#include "bench/loopback_group.h"
#include "bench/numbers.h"

namespace covey::tool {
namespace {

struct SeenView {
  ViewId id;
  std::size_t size = 0;
  TimePoint at;
  bool coordinates = false;
};

/// Member processes, and the last view that each has reported.
class WatchedGroup {
 public:
  explicit WatchedGroup(const LoopbackGroup& group) : group_(group) {}

  /// Starts a member, and adds it at the end of the list.
  void start(std::size_t index) {
    members_.push_back({std::make_unique<ChildProcess>([&](const ProcessLink& link) {
      ChannelOptions options = group_.member(index);
      options.on_view = [&link, name = options.name](const View& view) {
        link.send(
            SeenView{view.id, view.members.size(), Clock::now(), view.coordinator().name == name});
      };
      Channel channel(std::move(options));
      channel.connect();
      idle_until_killed();
    })});
  }

  void kill_coordinator() {
    std::erase_if(members_, [](const Watched& member) { return member.view.coordinates; });
  }
  void clear() { members_.clear(); }
  void signal_last(int number) {
    members_.back().process->signal(number);
    members_.back().frozen = number == SIGSTOP;
  }

  /// Runs `cause`, and returns the milliseconds until the running members all hold the same view,
  /// of exactly themselves.
  double time(const std::function<void()>& cause) {
    const TimePoint start = Clock::now();
    cause();
    while (!agreed()) {
      if (Clock::now() > start + std::chrono::minutes(2))
        throw Error("no common view in 2 minutes");
      take_reports();
    }
    TimePoint last = start;
    for (const Watched& member : members_) last = std::max(last, member.view.at);
    return in_seconds(last - start) * 1000;
  }

 private:
  struct Watched {
    std::unique_ptr<ChildProcess> process;
    SeenView view;
    bool frozen = false;
  };

  bool agreed() const {
    const auto running = std::ranges::count(members_, false, &Watched::frozen);
    return std::ranges::all_of(members_, [&](const Watched& member) {
      return member.frozen || (member.view.id == members_.front().view.id &&
                               std::cmp_equal(member.view.size, running));
    });
  }

  void take_reports() {
    std::vector<pollfd> links;
    links.reserve(members_.size());
    for (const Watched& member : members_) {
      links.push_back({member.process->link().descriptor(), POLLIN});
    }
    poll(links.data(), links.size(), 1000);
    for (std::size_t i = 0; i < links.size(); ++i) {
      if (links[i].revents != 0) members_[i].view = members_[i].process->link().receive<SeenView>();
    }
  }

  const LoopbackGroup& group_;
  std::vector<Watched> members_;
};

class MembershipBenchmark : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = group_.options();
    all.insert(all.end(), {{"--members", &members_, "How many processes"},
                           {"--runs", &runs_, "How often to measure each figure"},
                           {"--json", &json_, "Print the figures as JSON"}});
    return all;
  }

  int run() override {
    check_bench_range("--members", members_, 2, 256);
    check_bench_range("--runs", runs_, 1, 1000);
    for (std::int64_t run = 0; run < runs_; ++run) measure();
    if (json_) {
      fmt::print(R"({{"transport":"{}","members":{},"runs":{})", group_.transport(), members_,
                 runs_);
    } else {
      const auto title =
          fmt::format("{}, {} members, {} runs", group_.transport(), members_, runs_);
      fmt::print("{:<44}{:>12}{:>12}\n", title, "median", "worst");
    }
    for (Figure* figure : {&alone_, &together_, &crash_, &join_, &frozen_, &merge_}) print(*figure);
    if (json_) fmt::print("}}\n");
    return 0;
  }

 private:
  struct Figure {
    const char* key;
    const char* label;
    std::vector<double> milliseconds;
  };

  void measure() {
    // There is a pause before each fault, so that the group's previous change is over and does not
    // add to the time.
    const auto rest = [] { std::this_thread::sleep_for(std::chrono::milliseconds(500)); };
    const auto members = static_cast<std::size_t>(members_);
    WatchedGroup group(group_);
    group_.prepare(members + 1);
    alone_.milliseconds.push_back(group.time([&] { group.start(0); }));
    group.clear();

    group_.prepare(members + 1);
    together_.milliseconds.push_back(group.time([&] {
      for (std::size_t index = 0; index < members; ++index) group.start(index);
    }));
    rest();
    crash_.milliseconds.push_back(group.time([&] { group.kill_coordinator(); }));
    rest();
    join_.milliseconds.push_back(group.time([&] { group.start(members); }));
    rest();
    frozen_.milliseconds.push_back(group.time([&] { group.signal_last(SIGSTOP); }));
    rest();
    merge_.milliseconds.push_back(group.time([&] { group.signal_last(SIGCONT); }));
  }

  void print(Figure& figure) const {
    std::ranges::sort(figure.milliseconds);
    const double median = figure.milliseconds[figure.milliseconds.size() / 2];
    const double worst = figure.milliseconds.back();
    if (json_) {
      fmt::print(R"(,"{0}_ms":{1:.1f},"{0}_worst_ms":{2:.1f})", figure.key, median, worst);
    } else {
      fmt::print("{:<44}{:>9.1f} ms{:>9.1f} ms\n", figure.label, median, worst);
    }
  }

  LoopbackGroup group_;
  std::int64_t members_ = 3;
  std::int64_t runs_ = 1;
  bool json_ = false;
  Figure alone_{"alone", "a lone first member, start to view"};
  Figure together_{"together", "all started together, to one view"};
  Figure crash_{"crash", "kill -9 of the coordinator, to the new view"};
  Figure join_{"join", "joining the live group, start to view"};
  Figure frozen_{"frozen", "a frozen member, to the new view"};
  Figure merge_{"merge", "thawed, to the merged view"};
};

const Registered<MembershipBenchmark> membership_bench(
    "bench membership", "Measure how fast a group sees a join, a crash, a freeze and a merge");

}  // namespace
}  // namespace covey::tool
