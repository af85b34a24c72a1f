#pragma once

#include <functional>
#include <string>

#include "simulated/timeline.h"
#include "store/forwarding_backend.h"

namespace covey::sim {

/// Stands for the database that all nodes share. It keeps its rows in a memory store, and fails as
/// a database does: before a write, or after one has taken effect.
class SharedStore final : public store::ForwardingBackend {
 public:
  explicit SharedStore(Timeline& time);

  bool shared() const override { return true; }
  store::Outcomes commit(store::Transaction& transaction) override;
  std::vector<std::optional<Bytes>> documents(std::span<const store::DocumentId> ids) override {
    ++document_reads;
    return ForwardingBackend::documents(ids);
  }
  store::Lease edit_lease(const std::string& name, bool wait,
                          const std::function<void(store::Lease&)>& edit) override;
  bool renew(const store::Fence& fence) override;
  void with_agent(const std::string& agent, store::Access access,
                  const store::AgentWork& work) override;

  /// The lease holder whose call is under way. Calls with no caller never fail.
  std::string caller;
  double refusals = 0;      ///< The share of writes that fail without taking effect.
  double lost_replies = 0;  ///< The share of writes that take effect but report failure.
  int document_reads = 0;
  /// Is told of each commit that takes effect.
  std::function<void(const store::Transaction&, const store::Outcomes&)> on_commit;
  /// Is told of each write to an agent's rows, with the agent's row as it was before.
  std::function<void(const store::AgentRow& before, store::AgentTables&)> on_agent_write;

 private:
  void fail_by_chance(double share);

  Timeline& time_;
};

}  // namespace covey::sim
