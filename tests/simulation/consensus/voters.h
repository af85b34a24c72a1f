#pragma once

#include <doctest/doctest.h>

#include "channel/layers.h"
#include "consensus/operations.h"
#include "consensus/voters.h"
#include "simulated/raft/cluster.h"

namespace covey::sim {

using namespace std::chrono_literals;
using raft::make_operation;
using raft::wire::Operation;
using raft::wire::Outcome;

/// A cluster on UDP whose first machines are the voters.
class Voters : public RaftCluster {
 public:
  explicit Voters(const std::string& attributes = {}, const std::string& layers = ":FD_SOCK")
      : RaftCluster(
            builtin_registry(),
            "UDP:PING" + layers + ":RAFT(members=${members};log_dir=raft;" + attributes + ")", 1) {}

  RaftProcess& operator[](Machine machine) const { return *at(machine); }

  void form(std::size_t voters = 3) {
    for (Machine machine = 0; machine < voters; ++machine) start(machine, voters);
    settle();
  }
  void settle() {
    await("leader and followers in step", 30s, [&] { return in_step(); });
    run_for(50ms);
  }
  RaftProcess& follower(std::size_t which = 1) const {
    return *at((leader()->machine() + which) % 3);
  }
  void isolate(Machine machine) {
    for (Machine other = 0; other < 8; ++other) {
      if (other != machine) network().partition({machine}, {other});
    }
  }

  Outcome add(RaftProcess& process, Duration timeout = 10s) {
    Operation operation = make_operation(Operation::ADD, "counter");
    operation.set_number(1);
    return perform(process, operation, timeout);
  }
  Outcome put(RaftProcess& process, const std::string& key, const std::string& value) {
    Operation operation = make_operation(Operation::PUT, key);
    operation.set_value(value);
    return perform(process, operation, 60s);
  }
  bool is_voter(Machine machine) const {
    return leader() != nullptr &&
           raft::votes(leader()->storage()->log().voters(), at(machine)->storage()->id());
  }
  /// Why the machine's member refuses to start. Empty if it starts.
  std::string refusal(Machine machine) {
    try {
      start(machine, 3);
      return {};
    } catch (const Error& error) {
      return error.what();
    }
  }
};

/// A claim on the lock "printer", and what has been reported of it.
class Wish {
 public:
  Wish(RaftProcess& process, Duration lease) {
    process.call([this, lease](raft::Claims& claims) {
      claims.open(1, {"printer", "", lease, true, TimePoint::max(), TimePoint::max(),
                      [this](const raft::ClaimReport& report) { reports.push_back(report); }});
    });
  }

  bool held() const {
    return !reports.empty() && reports.back().kind == raft::ClaimReport::Kind::held;
  }

  std::vector<raft::ClaimReport> reports;
};

inline bool says(const std::string& text, std::string_view words) {
  return text.find(words) != std::string::npos;
}

}  // namespace covey::sim
