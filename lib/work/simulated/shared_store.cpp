#include "simulated_work/shared_store.h"

#include <memory>

namespace covey::sim {
namespace {

/// A database recognises a repeated transaction, and answers with the first outcomes.
struct Committed : store::Attempts {
  explicit Committed(store::Outcomes first) : outcomes(std::move(first)) {}
  store::Outcomes outcomes;
};

}  // namespace

SharedStore::SharedStore(Timeline& time)
    : ForwardingBackend(store::open_memory("simulated", 1)), time_(time) {}

void SharedStore::fail_by_chance(double share) {
  if (!caller.empty() && time_.chance(share)) {
    throw store::Unreachable("the connection to the simulated store broke");
  }
}

store::Outcomes SharedStore::commit(store::Transaction& transaction) {
  fail_by_chance(refusals);
  if (transaction.attempts) return static_cast<Committed&>(*transaction.attempts).outcomes;
  store::Outcomes outcomes = inner().commit(transaction);
  transaction.attempts = std::make_shared<Committed>(outcomes);
  if (on_commit) on_commit(transaction, outcomes);
  fail_by_chance(lost_replies);
  return outcomes;
}

store::Lease SharedStore::edit_lease(const std::string& name, bool wait,
                                     const std::function<void(store::Lease&)>& edit) {
  fail_by_chance(refusals);
  store::Lease lease = inner().edit_lease(name, wait, edit);
  fail_by_chance(lost_replies);
  return lease;
}

bool SharedStore::renew(const store::Fence& fence) {
  fail_by_chance(refusals);
  const bool held = inner().renew(fence);
  fail_by_chance(lost_replies);
  return held;
}

void SharedStore::with_agent(const std::string& agent, store::Access access,
                             const store::AgentWork& work) {
  fail_by_chance(refusals);
  inner().with_agent(agent, access, [&](store::AgentTables& tables) {
    if (access == store::Access::read || !on_agent_write) return work(tables);
    const store::AgentRow before = tables.row();
    work(tables);
    on_agent_write(before, tables);
  });
  fail_by_chance(lost_replies);
}

}  // namespace covey::sim
