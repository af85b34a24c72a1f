#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "covey/audit.h"
#include "covey/clock.h"
#include "store/agent_rows.h"
#include "store/error.h"
#include "store/instance.h"
#include "store/lease.h"
#include "store/limits.h"
#include "store/links.h"
#include "store/versions.h"

namespace covey::store {

/// Audit entries with this action are never purged, so shortening the log always leaves a trace.
inline constexpr const char* retention_action = "store/retention";

class Backend;
class PluginTables;

/// What a backend remembers of a transaction's earlier attempts.
struct Attempts {
  virtual ~Attempts() = default;
};

enum class Access {
  read,
  write,
  write_unpooled,  ///< On a connection that is opened for this transaction alone.
};
using AgentWork = std::function<void(AgentTables&)>;

using LimitUses = std::map<std::string, LimitUse>;

struct Options {
  /// `memory`, `sqlite:FILE` or `postgresql://..`.
  std::string url = "sqlite:covey.db";
  /// The identity of a memory store, which has none of its own.
  std::string cluster = "covey";
  /// How long a call waits for a connection, a lock or an answer before it is `Unreachable`.
  Duration timeout = std::chrono::seconds(10);
  /// A shorter limit for renewing a lease, so that a silent server is given up before the lease
  /// ends.
  Duration renewal_timeout = std::chrono::seconds(2);
  /// On PostgreSQL, how many transactions with submissions may be under way at once.
  std::size_t submit_connections = 3;
  /// Whether a store that does not exist yet is created. If not, it is a `ConfigError`.
  bool create = true;
};

/// Holds what is written to the store atomically, with one sync. Submissions are applied first,
/// then the changes in order. Several changes may apply to one instance, at successive epochs.
struct Transaction {
  /// If set, the transaction is `Fenced` unless this lease is still held with this token.
  std::optional<Fence> fence;
  /// If set, the transaction is `Fenced` unless the lease of this name is free.
  std::optional<std::string> vacant;
  /// If set, a change to an instance that this node does not own is a `conflict`.
  std::optional<std::string> owner;
  std::vector<Submission> submissions;
  std::vector<Change> changes;
  std::vector<Signal> signals;         ///< Those that no instance sends.
  std::vector<std::string> discarded;  ///< The oldest kept signal with each key is removed.
  /// The caller's time. It must be set to start a step that has limits, and only then are the rows
  /// that wait for those limits woken.
  WallTime now = 0;
  std::vector<std::string> wake;  ///< Further limits whose rows are woken if there is room.
  /// The first `commit` sets this, so that a repeat is recognised. Use a new `Transaction`
  /// for new work.
  std::shared_ptr<Attempts> attempts;
};

/// One outcome for each item of the transaction, in its order.
struct Outcomes {
  std::vector<Outcome> submissions;
  std::vector<Outcome> changes;
  /// The children that the changes have started, and the instances that a signal has woken or whose
  /// turn has come. They wait on `Transaction::owner`, if that is set.
  std::vector<Instance> readied;
  std::size_t discarded = 0;
};

/// The cluster's shared record of work. Every call blocks, may come from any thread, and throws
/// `Unreachable` when the database is. Readers and lease calls do not wait for large writes. Once
/// the store has been seen to go back in time, every write throws `Restored`.
class Store {
 public:
  /// Creates the schema if need be. Throws `ConfigError` for a bad URL or a newer schema.
  explicit Store(const Options& options);
  explicit Store(std::unique_ptr<Backend> backend);
  ~Store();
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;

  /// Returns the store's location for logs: an absolute path, or the URL without its password.
  const std::string& location() const;
  /// False for `memory`, where each node has a store of its own.
  bool shared() const;
  /// Nodes form one cluster only if this is the same.
  std::string identity();
  /// For a copy of a store: gives it a new identity, which it returns, frees every lease and
  /// forgets the channels' key.
  std::string renew_identity();
  /// Unlike the identity, this tells a store from its copies. It changes when the database's server
  /// or host restarts. Empty for `memory`.
  std::string fingerprint();
  /// This too tells a store from its copies, except those of a whole disk or server, but it
  /// outlasts restarts and failovers. Empty for `memory`.
  std::string database_identity();
  /// Returns a sentence for each setting of the server under which it may refuse or lose work.
  std::vector<std::string> warnings();

  /// The tables are those of an earlier release. They can be read, and not written until `migrate`.
  bool outdated() const;
  /// Brings the tables up to date, unless a lease is held that is not exactly one of `expired`.
  /// Returns the leases that are held, so none once it has succeeded.
  std::vector<Lease> migrate(const std::vector<Lease>& expired);
  /// Throws `Unreachable` if a node that `hand_over` needs does not answer. Changes nothing.
  void check_hand_over();
  /// Gives the instances that other nodes own to those nodes' stores. Call it last, on a store that
  /// ends with its node. Returns a sentence for each kind of unfinished work that is lost.
  std::vector<std::string> hand_over();

  ClusterSettings settings();
  /// Keeps what `edit` leaves, and returns it. `edit` may be called more than once.
  ClusterSettings edit_settings(const std::function<void(ClusterSettings&)>& edit);

  /// Stores the versions that are new, and makes these the node's declarations in place of its
  /// earlier ones. They count while `holder` has the node's lease. Safe to repeat.
  void declare(const std::string& node, const std::string& holder,
               const std::vector<Version>& versions);
  /// Returns the matching versions in order of revision. A version is never removed.
  std::vector<Version> versions(const VersionFilter& filter);
  /// Returns the declarations of this process that count, by node. With `memory`, only this node's.
  /// The deployed version is listed under the empty name.
  std::vector<Declaration> declarations(const std::string& process);
  /// Stores the version if it is new, and makes it the deployed one of its process. With the id
  /// zero, the process has no deployed version any more. Safe to repeat.
  void deploy(const std::string& node, const Version& version);

  /// Applies the transaction. After `Unreachable`, call it again with the same, unchanged
  /// transaction: it is applied once, and the outcomes are those of the attempt that succeeded.
  /// Throws `ConfigError`, and writes nothing, if `check` would, and `Rejected` if the database
  /// refuses the data. Keep a transaction to a few thousand items; the size of its documents does
  /// not matter.
  Outcomes commit(Transaction& transaction);
  /// Throws `ConfigError` if the store cannot keep this, so that one bad submission need not
  /// fail a whole transaction.
  static void check(const Submission& submission);

  /// Returns the matching instances in order of id. Rows that are handed to a node keep their ids,
  /// so a reader that has reached the end of its backlog must start again from zero.
  std::vector<Instance> list(const Filter& filter, const Page& page = {});
  std::optional<Instance> find(InstanceId id);
  /// Counts by state and queue, in that order. Takes time in proportion to what it counts.
  std::vector<Tally> tally(const Filter& filter = {});
  /// Counts the matching instances, but no further than `most`.
  std::int64_t count(const Filter& filter, std::int64_t most);
  /// Takes time in proportion to the unfinished instances.
  std::vector<ProcessTally> tally_unfinished();
  /// Returns those of the keys that unfinished instances have. `count` is zero unless asked for.
  std::map<std::string, OrderKey> order_keys(const std::set<std::string>& keys, bool count);
  LimitUses limit_uses();
  /// Takes `Instance::document` or `original`. A document that has been replaced or purged is gone.
  std::vector<std::optional<Bytes>> documents(std::span<const DocumentId> ids);
  std::vector<Event> history(InstanceId id);
  /// Returns the signals that no instance has taken yet, oldest first.
  std::vector<KeptSignal> signals(const Page& page = {});
  /// Removes up to `limit` instances that finished before `before`, and returns how many. Their
  /// keys stay taken.
  std::size_t purge(WallTime before, std::size_t limit = 1000, const PurgeScope& scope = {});
  /// By process: when the first of its finished instances finished.
  std::map<std::string, WallTime> first_finished();
  /// Likewise frees the keys of purged instances that finished before `before`. Signals from before
  /// then go too, unless their addressee still exists.
  std::size_t purge_keys(WallTime before, std::size_t limit = 1000);
  /// Likewise removes the audit entries from before `before`, except those of `retention_action`.
  std::size_t purge_audit(WallTime before, std::size_t limit = 1000);
  /// Adds the entry to the audit log, or with a nonzero `id` sets that entry's outcome. Returns the
  /// id.
  std::int64_t write_audit(const AuditEntry& entry);
  std::vector<AuditEntry> read_audit(const Page& page);
  /// The time by the database's server, or by this host if it has none.
  WallTime now() { return server_time().value_or(wall_time()); }
  std::optional<WallTime> server_time();

  /// Takes the lease if it is free, or still exactly `expired`. Returns it as it now is: it is
  /// yours if its holder is `holder`. Safe to repeat.
  Lease acquire(const std::string& name, const std::string& holder,
                const std::optional<Lease>& expired = {}, Duration length = default_lease_length);
  /// False if the lease has been lost.
  bool renew(const Fence& fence);
  /// Frees one's own lease. Does nothing if it has been lost.
  void release(const Fence& fence);
  /// Frees another's lease if it is still exactly `expired`, which fences its holder. Returns
  /// whether it is free now.
  bool revoke(const Lease& expired);
  /// The held leases whose names start with `prefix`, by name.
  std::vector<Lease> leases(const std::string& prefix = "");
  /// The owners of active instances who hold no `node_lease`; the empty name may be among them.
  /// Cheap enough to ask at every renewal.
  std::vector<std::string> absent_owners();

  /// Returns the tables of the deployed plug-ins, or null if the store is not shared.
  PluginTables* plugins();

  /// Creates the agent's rows if need be. Call it before `ask_agent` and `with_agent`.
  void open_agent(const std::string& agent);
  /// Carries out a request on the agent's rows. Any node may call it, with or without the lock.
  AgentReply ask_agent(const std::string& agent, const AgentRequest& request);
  /// Runs `work` in one transaction, perhaps more than once. Where nodes share no store, this is
  /// only for the holder of the agent's lock.
  void with_agent(const std::string& agent, Access access, const AgentWork& work);

 private:
  std::unique_ptr<Backend> backend_;
};

/// 128 random bits in hexadecimal, as for the holder of a lease.
std::string random_identity();
/// SHA-256, as 32 bytes.
std::string digest_of(std::string_view document);
/// The URL without its password. Works on any text, so use it in messages about bad URLs too.
std::string redact(const std::string& url);
/// Throws `ConfigError` unless the URL names a kind of store. Opens nothing.
void check_url(const std::string& url);

}  // namespace covey::store
