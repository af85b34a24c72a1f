#include "consensus/state/state.h"

#include "voters.h"

namespace covey::sim {
namespace {

struct Applied {
  Outcome write(Operation operation, std::uint64_t session = 0, std::uint64_t sequence = 1,
                std::uint64_t floor = 1, raft::Index since = 0) {
    raft::wire::Entry entry;
    raft::wire::Request& request = *entry.mutable_request();
    *request.mutable_operation() = std::move(operation);
    request.set_session(session);
    request.set_sequence(sequence);
    request.set_floor(floor);
    request.set_since(since);
    std::vector<raft::wire::Claim> granted;
    return state.apply(entry, granted).value_or(raft::make_failure(Outcome::CLOSED));
  }
  Outcome put(const std::string& key, std::size_t size) {
    Operation operation = make_operation(Operation::PUT, key);
    operation.set_value(std::string(size, 'v'));
    return write(operation);
  }
  Outcome changes(const std::string& prefix, std::int64_t known) const {
    Operation operation = make_operation(Operation::CHANGES, prefix);
    operation.set_number(known);
    return state.read(operation);
  }

  raft::State state{nullptr};
};

Operation adding(std::int64_t amount) {
  Operation operation = make_operation(Operation::ADD, "counter");
  operation.set_number(amount);
  return operation;
}

}  // namespace

TEST_CASE("a session's requests apply once and in order, across a snapshot") {
  Applied log;
  CHECK(log.write(adding(1), 7, 2).failure() == Outcome::AGAIN);
  CHECK(log.write(adding(1), 7, 1).number() == 1);
  CHECK(log.write(adding(1), 7, 2).number() == 2);
  log.state.restore(log.state.save());
  CHECK(log.write(adding(1), 7, 1).number() == 1);
  // The client has given up the third, which therefore can no longer apply.
  CHECK(log.write(adding(1), 7, 4, 4).number() == 3);
  CHECK(log.write(adding(1), 7, 3, 3).failure() == Outcome::CLOSED);
  CHECK(log.write(adding(1), 7, 5, 5).number() == 4);
}

TEST_CASE("a session that was dropped cannot pass for a new one") {
  Applied log;
  for (std::uint64_t session = 1; session <= raft::Sessions::max_sessions + 1; ++session)
    log.write(adding(1), session);
  log.state.restore(log.state.save());
  const Outcome expired = log.write(adding(1), 1);
  CHECK(expired.failure() == Outcome::SESSION_EXPIRED);
  CHECK(log.write(adding(1), 2).number() == 2);
  CHECK(log.write(adding(1), 99'999, 1, 1, expired.revision()).number() ==
        raft::Sessions::max_sessions + 2);
}

TEST_CASE("a counter refuses to overflow") {
  Applied log;
  CHECK(log.write(adding(INT64_MAX)).number() == INT64_MAX);
  CHECK(log.write(adding(1)).failure() == Outcome::REFUSED);
  CHECK(log.write(adding(-1)).number() == INT64_MAX - 1);
}

TEST_CASE("a full map refuses to grow, a large listing is refused, and an old watch is reset") {
  Applied log;
  log.put("a", 1);
  int count = 0;
  while (log.put("big" + std::to_string(count), raft::max_value_bytes).failure() == Outcome::NONE)
    ++count;
  CHECK(count == raft::max_data_bytes / raft::max_value_bytes - 1);
  CHECK(log.changes("big", 0).failure() == Outcome::REFUSED);
  CHECK(log.changes("a", 1).listing());
  const Outcome recent = log.changes("big", count - 1);
  CHECK_FALSE(recent.listing());
  CHECK(recent.changes_size() == 1);
  CHECK(recent.revision() == count);
  CHECK(log.write(make_operation(Operation::PUT, "big0")).done());
  CHECK(log.put("another", raft::max_value_bytes).failure() == Outcome::NONE);
}

TEST_CASE("an entry of a later release stops the voter") {
  Applied log;
  CHECK_THROWS_AS(log.write(make_operation(static_cast<Operation::Kind>(19))), Error);
}

}  // namespace covey::sim
