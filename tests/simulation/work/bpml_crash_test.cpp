#include <random>

#include "bpml_scene.h"
#include "support/seeds.h"

namespace covey::test {
namespace {

/// Writes a process with every kind of activity. Each activity leaves a trace in the process data.
class RandomProcess {
 public:
  RandomProcess(std::uint64_t seed, std::string child) : random_(seed), child_(std::move(child)) {}

  std::string text(int depth) {
    const std::string body = sequence(depth) + sequence(depth);
    return rules_ + "<sequence><assign to='sum'>1</assign>" + body + "<join/></sequence>";
  }

 private:
  int below(int limit) { return static_cast<int>(random_() % static_cast<unsigned>(limit)); }
  std::string name() { return fmt::format("n{}", ++names_); }
  std::string rule(const std::string& condition) {
    std::string own = name();
    rules_ += fmt::format("<rule name='{}'><condition>{}</condition></rule>", own, condition);
    return own;
  }

  std::string sequence(int depth, const std::string& label = "s") {
    std::string body;
    for (int count = 1 + below(2); count > 0; --count) body += activity(depth);
    return fmt::format("<sequence name='{}'>{}</sequence>", label, body);
  }

  std::string trace() {
    return fmt::format(
        "<assign to='sum' from='(sum * 7 + {0} + string-length(length)) mod 10007'/>"
        "<assign to='trace/at' append='true' from=\"concat('{0}:', sum, ':', length)\"/>",
        ++names_);
  }

  std::string activity(int depth) {
    return (depth == 0 || below(3) == 0 ? simple() : complex(depth - 1)) + trace();
  }

  std::string simple() {
    switch (below(child_.empty() ? 5 : 9)) {
      case 0:
        return operation("AssignService", trace());
      case 1:
        return sleeping(below(2) == 0 ? 30 : 1500);
      case 2:
        return fmt::format("<assign to='{}' from='PrimaryDocument/@*'/>", name()) +
               operation("work");
      case 3:
        return operation("ReleaseService", constant("TARGET", "length"));
      case 4:
        return operation("work");
      case 5:
        return invoking(child_, "SYNC");
      case 6:
        return invoking(child_, "INLINE");
      case 7:
        return invoking(child_, "ASYNC");
      default:
        return fmt::format("<spawn ref='{}'/>", child_);
    }
  }

  std::string complex(int depth) {
    const int kind = below(4);
    if (kind == 3) return loop(depth);
    const std::string first = sequence(depth, "a");
    const std::string second = sequence(depth, "b");
    if (kind == 0) return "<all>" + first + second + "</all>";
    if (kind == 1) {
      return fmt::format(
          "<choice><select><case ref='{0}' activity='a'/><case ref='{0}' negative='true' "
          "activity='b'/>"
          "</select>{1}{2}</choice>",
          rule("sum mod 2 = 0"), first, second);
    }
    const std::string fault = operation("BPExceptionService");
    return fmt::format("<sequence>{}<onFault>{}</onFault></sequence>",
                       below(2) == 0 ? first + fault : "<all>" + fault + first + "</all>", second);
  }

  std::string loop(int depth) {
    const std::string counter = child_ + name();
    const std::string more = rule(counter + " &lt; 2");
    return fmt::format(
        "<assign to='{0}'>0</assign><choice name='{0}'><select><case ref='{1}' "
        "activity='turn'/></select>"
        "<sequence name='turn'>{2}<assign to='{0}' from='{0} + 1'/><repeat "
        "ref='{0}'/></sequence></choice>",
        counter, more, sequence(depth));
  }

  std::mt19937_64 random_;
  const std::string child_;
  std::string rules_;
  int names_ = 0;
};

struct Ending {
  std::string summary;
  int commits = 0;
};

/// Runs the seed's process on two nodes. The node that makes the commit with this number dies
/// before it hears that the commit was applied.
Ending run_killed_at(std::uint64_t seed, int fatal_commit) {
  BpmlScene scene(seed);
  scene.define_bpml("child", RandomProcess(seed + 1000, "").text(0));
  scene.define_bpml("main", RandomProcess(seed, "child").text(2)).save_each_step = seed % 4 != 0;
  scene.start(2);
  const InstanceId id = scene.send("n1", 1, 1ms, "main").front();
  Ending ending;
  scene.database.on_commit = [&](const store::Transaction& transaction, const store::Outcomes&) {
    if (++ending.commits == fatal_commit) scene.kill(scene[transaction.owner.value()]);
  };
  REQUIRE(scene.settle());
  const store::Instance row = scene.row(id);
  REQUIRE_MESSAGE(row.state == State::completed, row.error);
  std::string data = scene.data(id);
  // Parallel branches may start their children in another order.
  for (const std::string before : {"doc-", "<INVOKE_ID_LIST>"}) {
    for (std::size_t at = 0; (at = data.find(before, at)) != data.npos;) {
      at += before.size();
      data.erase(at, data.find_first_not_of("0123456789", at) - at);
    }
  }
  ending.summary = fmt::format("{}{}, {} instances", data,
                               scene.stores.front().documents({&row.document, 1})[0]->view(),
                               scene.count(State::completed));
  return ending;
}

TEST_CASE("random processes killed after every commit end as an undisturbed run does") {
  int kills = 0;
  for (std::uint64_t seed = 1; seed <= seed_count(12); ++seed) {
    const Ending undisturbed = run_killed_at(seed, 0);
    for (int commit = 1; commit <= undisturbed.commits; ++commit, ++kills) {
      CAPTURE(seed);
      CAPTURE(commit);
      REQUIRE(run_killed_at(seed, commit).summary == undisturbed.summary);
    }
  }
  MESSAGE(kills << " kills");
}

}  // namespace
}  // namespace covey::test
