#include "throttling/checker.h"

#include <atomic>
#include <mutex>
#include <thread>

#include "fixture.h"

namespace covey::throttling {
namespace {

using namespace std::chrono_literals;

enum class Mood { accepts, refuses, throws, hangs };

struct Moody : ThrottlingPlugin {
  explicit Moody(Mood first) : mood(first) {}

  bool accepts_new_jobs() override {
    ++asked;
    mood.wait(Mood::hangs);
    if (mood == Mood::throws) throw std::runtime_error("check " + std::to_string(asked));
    return mood != Mood::refuses;
  }
  std::string reason() const override { return why; }

  void become(Mood next) {
    mood = next;
    mood.notify_all();
  }

  std::atomic<Mood> mood;
  std::atomic<int> asked = 0;
  std::string why;
};

template <typename Condition>
bool eventually(const Condition& condition) {
  for (const auto deadline = Clock::now() + 60s; Clock::now() < deadline;) {
    if (condition()) return true;
    std::this_thread::sleep_for(1ms);
  }
  return false;
}

struct Watched {
  std::shared_ptr<Moody> add(const std::string& name, Mood mood) {
    auto plugin = std::make_shared<Moody>(mood);
    extensions.throttles[name] = plugin;
    return plugin;
  }

  void start(const Settings& settings = {.period = 2ms, .timeout = 60s}) {
    const auto note = [this](std::vector<std::string>& notes, std::string_view text) {
      const std::lock_guard lock(mutex);
      notes.emplace_back(text);
    };
    checker.emplace(
        settings, extensions, [=, this](LogLevel, std::string_view line) { note(log, line); },
        [=, this](std::optional<std::string> why) { note(verdicts, why.value_or("accepts")); },
        [] { return NodeSnapshot(); });
  }

  bool reaches(const std::string& verdict) {
    return eventually([&] {
      const std::lock_guard lock(mutex);
      return verdicts.back() == verdict;
    });
  }

  Extensions extensions;
  std::mutex mutex;
  std::vector<std::string> verdicts;
  std::vector<std::string> log;
  std::optional<Checker> checker;
};

using Lines = std::vector<std::string>;

}  // namespace

TEST_CASE_FIXTURE(Watched, "the first verdict is given before the checker exists") {
  std::string expected = "accepts";
  SUBCASE("with no plug-in") {}
  SUBCASE("with one that refuses") {
    add("gate", Mood::refuses)->why = "two\nlines" + std::string(500, '!');
    expected = "gate: two lines" + std::string(191, '!');
  }
  start({.period = 1h, .timeout = 60s});
  CHECK(verdicts == Lines{expected});
}

TEST_CASE_FIXTURE(Watched, "all plug-ins must agree, and only changes are told") {
  const auto one = add("one", Mood::refuses), two = add("two", Mood::refuses);
  start();
  one->become(Mood::accepts);
  CHECK(reaches("two"));
  two->become(Mood::accepts);
  CHECK(reaches("accepts"));
  const int asked = one->asked;
  CHECK(eventually([&] { return one->asked > asked + 3; }));
  checker.reset();
  CHECK(verdicts == Lines{"one; two", "two", "accepts"});
  CHECK(log == Lines{"throttled by one; two", "no longer throttled"});
}

TEST_CASE_FIXTURE(Watched, "a plug-in that throws refuses, is reported once, and is asked again") {
  const auto broken = add("broken", Mood::throws);
  start();
  CHECK(eventually([&] { return broken->asked > 5; }));
  CHECK(checker->faults().at(0).starts_with("the throttling plug-in broken failed: check"));
  broken->become(Mood::refuses);
  CHECK(reaches("broken"));
  CHECK(checker->faults().empty());
  checker.reset();
  CHECK(verdicts.front().starts_with("broken failed: check"));
  CHECK(verdicts.back() == "broken");
  CHECK(log.size() == 3);
}

TEST_CASE_FIXTURE(Watched,
                  "a plug-in that hangs refuses, and holds up neither the others nor a stop") {
  const auto stuck = add("stuck", Mood::hangs), gate = add("gate", Mood::accepts);
  start({.period = 2ms, .timeout = 50ms});
  CHECK(checker->faults().back() == "the throttling plug-in stuck does not answer");
  CHECK(reaches("stuck does not answer"));
  gate->become(Mood::refuses);
  CHECK(reaches("gate; stuck does not answer"));
  stuck->become(Mood::refuses);
  CHECK(reaches("gate; stuck"));
  stuck->become(Mood::hangs);
  CHECK(reaches("gate; stuck does not answer"));

  checker.reset();
  extensions = {};
  stuck->become(Mood::accepts);
  CHECK(eventually([&] { return stuck.use_count() == 1; }));
}

TEST_CASE_FIXTURE(Watched, "new settings take effect without waiting out the period") {
  const auto gate = add("gate", Mood::accepts);
  start({.period = 1h, .timeout = 60s});
  checker->reconfigure({.period = 1h, .timeout = 60s, .windows = {{.refuse = "Mon-Sun"}}});
  CHECK(reaches("windows: no window is ever open"));
  gate->become(Mood::refuses);
  checker->reconfigure({.period = 1h, .timeout = 60s});
  CHECK(reaches("gate"));
}

TEST_CASE_FIXTURE(Watched, "deployed plug-ins come and go, with no gap in a refusal") {
  start();
  const auto first = std::make_shared<Moody>(Mood::refuses);
  const auto second = std::make_shared<Moody>(Mood::refuses);
  second->why = "new build";
  checker->set_deployed({.throttles = {{"gate", first}}});
  checker->set_deployed({.throttles = {{"gate", second}}});
  checker->set_deployed({.throttles = {{"gate", second}}});
  CHECK(eventually([&] { return first.use_count() == 1; }));
  CHECK(second.use_count() == 2);
  checker->set_deployed({});
  checker.reset();
  CHECK(verdicts == std::vector<std::string>{"accepts", "gate", "gate: new build", "accepts"});
}

}  // namespace covey::throttling
