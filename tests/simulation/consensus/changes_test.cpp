#include "voters.h"

namespace covey::sim {
namespace {

class NamedMachine final : public StateMachine {
 public:
  explicit NamedMachine(std::string name) : name_(std::move(name)) {}
  std::string name() const override { return name_; }
  std::string apply(std::string_view command) override { return std::string(command); }
  std::string query(std::string_view /*question*/) const override { return {}; }
  std::string snapshot() const override { return {}; }
  void restore(std::string_view /*snapshot*/) override {}

 private:
  std::string name_;
};

}  // namespace

TEST_CASE("editing members changes no voter, and says how to") {
  Voters group;
  group.form();
  group[0].kill();
  const RaftProcess& edited = group.start(0, 4);
  RaftProcess& newcomer = group.start(3, 4);
  CHECK(group.add(newcomer).number() == 1);
  group.run_for(3s);
  CHECK_FALSE(group.is_voter(3));
  CHECK(edited.warnings("members has no effect") == 1);
  CHECK(newcomer.warnings("covey voters add m3") == 1);
}

TEST_CASE("every voter is replaced, the leader too, and the state stays") {
  Voters group("max_log_size=300");
  group.form();
  for (Machine machine = 3; machine < 6; ++machine) {
    RaftProcess& newcomer = group.start(machine, 6);
    CHECK(group.add(newcomer).number() == static_cast<int>(machine) - 2);
    const auto change = [&](Operation::Kind kind, Machine voter) {
      return group.perform(newcomer, make_operation(kind, RaftProcess::name_of(voter))).failure();
    };
    CHECK(change(Operation::ADD_VOTER, machine) == Outcome::NONE);
    CHECK(group.is_voter(machine));
    CHECK(change(Operation::REMOVE_VOTER, machine - 3) == Outcome::NONE);
    group[machine - 3].kill();
  }
  CHECK(group.add(group[5]).number() == 4);
}

TEST_CASE("a change of voters that would leave no majority, or names nobody, is refused") {
  Voters group;
  group.form();
  RaftProcess& leader = *group.leader();
  const std::string alive = RaftProcess::name_of(group.follower(1).machine());
  group.follower(2).kill();
  group.run_for(1s);
  CHECK(says(group.perform(leader, make_operation(Operation::REMOVE_VOTER, alive)).reason(),
             "no majority"));
  CHECK(says(group.perform(leader, make_operation(Operation::ADD_VOTER, "m9")).reason(),
             "start m9 first"));
}

TEST_CASE("two sets of voters that meet both stop serving, until one is gone") {
  Voters group;
  group.isolate(5);
  group.form(1);
  group.invariants().allow_several_clusters();
  RaftProcess& stray = group.start(5, 1, "m0");
  CHECK(group.add(stray).number() == 1);
  CHECK(group.add(group[0]).number() == 1);
  group.network().heal();
  group.await("report", 10s, [&] {
    return group[0].warnings("different history") * stray.warnings("different history") > 0;
  });
  CHECK(says(group.add(group[0], 1s).reason(), "different sets of voters"));
  CHECK(group.add(stray, 1s).failure() != Outcome::NONE);
  stray.kill();
  CHECK(group.add(group[0]).number() == 2);
}

TEST_CASE("commands wait for a state machine at every voter, and then need it for good") {
  Voters group;
  std::map<Machine, std::string> names{{0, "queue"}, {1, "queue"}};
  group.make_machine = [&](Machine machine) {
    return names.contains(machine) ? std::make_shared<NamedMachine>(names[machine]) : nullptr;
  };
  group.form();
  const Operation command = make_operation(Operation::COMMAND);
  CHECK(says(group.perform(group[0], command).reason(), "the voter m2"));

  const auto restart_with = [&](const char* name) -> RaftProcess& {
    names[2] = name;
    group[2].kill();
    return group.start(2, 3);
  };
  restart_with("queue");
  group.run_for(2s);
  CHECK(group.perform(group[0], command).failure() == Outcome::NONE);
  const RaftProcess& wrong = restart_with("stack");
  group.await("failure", 5s, [&] { return !wrong.running(); });
  CHECK(says(wrong.failure(), "the state machine 'queue', but this member has 'stack'"));
}

}  // namespace covey::sim
