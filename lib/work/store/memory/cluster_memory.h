#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>

#include "store/forwarding_backend.h"
#include "store/memory/peer_calls.h"

namespace covey::store {

/// The memory store of a node that has peers. An instance's row stays in the store of its home,
/// which is the node that took the submission. This backend passes the calls about instances that
/// this node owns to their homes, so the scheduler follows the same protocol as with a database.
///
/// The view stands in for the other nodes' leases: a member holds its lease, and a node that has
/// left does not. Agents' rows and locks are in the store of the oldest member.
class ClusterMemory final : public ForwardingBackend {
 public:
  /// `first_id` must be far from that of any other store: it numbers instances, documents, calls
  /// and the tokens of agents' locks.
  ClusterMemory(std::string node, const std::string& identity, InstanceId first_id, PeerLink& link);

  /// Takes a request or a notice from another node's store, and returns the answer to a request.
  std::string serve(const std::string& from, std::string_view data);

  /// Copies the cluster's pauses from the oldest peer that answers. Call it once, after joining.
  void adopt_pauses();

  std::vector<Version> versions(const VersionFilter& filter) override;
  Outcomes commit(Transaction& transaction) override;
  std::vector<Instance> list(const Filter& filter, const Page& page) override;
  std::vector<std::optional<Bytes>> documents(std::span<const DocumentId> ids) override;
  Lease edit_lease(const std::string& name, bool wait,
                   const std::function<void(Lease&)>& edit) override;
  bool renew(const Fence& fence) override;
  std::vector<Lease> leases() override;
  void open_agent(const std::string& agent) override;
  AgentReply ask_agent(const std::string& agent, const AgentRequest& request) override;
  void check_hand_over() override;
  std::vector<std::string> hand_over() override;

 private:
  struct CommitState;

  // Calls from this node.
  /// The members in whose stores this node owns instances.
  std::vector<std::string> homes();
  std::string coordinator() const;
  void commit_here(const Transaction& transaction, CommitState& state);
  void commit_at(const std::string& home, bool known_only, const Transaction& transaction,
                 CommitState& state);
  void finish_call(const Transaction& transaction, CommitState& state);
  std::vector<Instance> list_at(const std::string& home, const PeerRequest& request);
  void hand_over_to(const std::string& owner, const std::set<InstanceId>& linked);
  /// Returns those of this store's versions that have one of the ids.
  std::vector<Version> own_versions(const std::vector<VersionId>& ids);
  /// Adds those of a peer's versions that this store lacks.
  void keep_versions(const std::string& from, std::vector<Version> versions);

  // Calls from other nodes.
  PeerReply answer(const std::string& from, PeerRequest request);
  void tell_new_owners(const std::vector<Outcome>& outcomes, const std::string& committer);

  enum class Life { serving, handing_over, handed_over };

  const std::string node_;
  const InstanceId first_id_;
  PeerLink& link_;
  PeerCalls calls_;
  std::atomic<std::int64_t> rounds_ = 0;  ///< Stands for the renewals of the members' leases.
  std::mutex life_mutex_;                 ///< Held while another node's call is carried out.
  Life life_ = Life::serving;
  std::set<std::string> agents_;  ///< Those that this node has. Guarded by `life_mutex_`.
  std::mutex homes_mutex_;
  /// Counts each home's notices that this node owns rows there, so that a new notice can be seen.
  std::map<std::string, std::uint64_t> notices_;
  /// Maps each instance to its home. The entry is made at the instance's first commit, which
  /// carries no document and so is cheap to try at every home.
  std::unordered_map<InstanceId, std::string> home_of_;
};

/// Picks a `first_id`.
InstanceId random_first_id();

}  // namespace covey::store
