#pragma once

#include <functional>
#include <memory>

#include "store/store.h"

namespace covey::store {

/// One kind of store. `Store` states each call's contract, and has checked the arguments.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual const std::string& location() const = 0;
  virtual bool shared() const = 0;
  virtual std::string identity() = 0;
  /// Also frees every lease, and removes the setting `channel_key_setting`.
  virtual void set_identity(const std::string& identity) = 0;
  virtual std::string fingerprint() { return {}; }
  virtual std::string database_identity() { return {}; }
  virtual std::vector<std::string> warnings() { return {}; }
  virtual bool outdated() const { return false; }
  virtual std::vector<Lease> migrate(const std::vector<Lease>& /*expired*/) { return {}; }
  virtual void check_hand_over() {}
  virtual std::vector<std::string> hand_over() { return {}; }
  virtual std::optional<WallTime> server_time() { return std::nullopt; }

  virtual ClusterSettings settings() = 0;
  virtual ClusterSettings edit_settings(const std::function<void(ClusterSettings&)>& edit) = 0;

  virtual void declare(const std::string& node, const std::string& holder,
                       const std::vector<Version>& versions) = 0;
  virtual std::vector<Version> versions(const VersionFilter& filter) = 0;
  virtual std::vector<Declaration> declarations(const std::string& process) = 0;
  virtual void deploy(const std::string& node, const Version& version) = 0;

  virtual Outcomes commit(Transaction& transaction) = 0;
  virtual std::vector<Instance> list(const Filter& filter, const Page& page) = 0;
  virtual std::vector<Tally> tally(const Filter& filter) = 0;
  virtual std::vector<std::optional<Bytes>> documents(std::span<const DocumentId> ids) = 0;
  virtual std::vector<Event> history(InstanceId id) = 0;
  virtual std::vector<KeptSignal> signals(const Page& page) = 0;
  virtual std::int64_t count(const Filter& filter, std::int64_t most) = 0;
  virtual std::vector<ProcessTally> tally_unfinished() = 0;
  virtual std::map<std::string, OrderKey> order_keys(const std::set<std::string>& keys,
                                                     bool count) = 0;
  virtual LimitUses limit_uses() = 0;
  virtual std::map<std::string, WallTime> first_finished() = 0;
  virtual std::size_t purge(WallTime before, std::size_t limit, const PurgeScope& scope) = 0;
  virtual std::size_t purge_keys(WallTime before, std::size_t limit) = 0;
  virtual std::size_t purge_audit(WallTime before, std::size_t limit) = 0;
  virtual std::int64_t write_audit(const AuditEntry& entry) = 0;
  virtual std::vector<AuditEntry> read_audit(const Page& page) = 0;

  /// Passes the lease to `edit`, stores the result and returns it. A new lease starts out free. If
  /// `wait` is false and a commit has the lease locked, the lease is left unchanged.
  virtual Lease edit_lease(const std::string& name, bool wait,
                           const std::function<void(Lease&)>& edit) = 0;
  virtual bool renew(const Fence& fence) = 0;
  virtual std::vector<Lease> leases() = 0;
  /// Returns the owners of the active instances.
  virtual std::vector<std::string> owners() = 0;

  virtual PluginTables* plugins() { return nullptr; }

  virtual void open_agent(const std::string& /*agent*/) {}
  virtual void with_agent(const std::string& agent, Access access, const AgentWork& work) = 0;
  virtual AgentReply ask_agent(const std::string& agent, const AgentRequest& request);
};

/// `first_id` is where it starts to number instances and documents; zero picks a place at random.
std::unique_ptr<Backend> open_memory(const std::string& identity, InstanceId first_id = 0);
std::unique_ptr<Backend> open_database(const Options& options);

/// Whether the filter asks for one node's queue in one active state, which has an index.
bool selects_backlog(const Filter& filter);

}  // namespace covey::store
