#include <fmt/core.h>

#include <algorithm>
#include <atomic>

#include "store/backend.h"
#include "store/cluster_settings.h"
#include "store/sql/agent_tables.h"
#include "store/sql/audit_table.h"
#include "store/sql/committer.h"
#include "store/sql/instance_queries.h"
#include "store/sql/mailbox_tables.h"
#include "store/sql/purging.h"
#include "store/sql/schema.h"
#include "store/sql/search.h"
#include "store/sql/server_checks.h"
#include "store/sql/sql_plugin_tables.h"
#include "store/sql/tables.h"
#include "store/sql/turn_tables.h"
#include "store/sql/version_tables.h"
#include "store/sqlite/sqlite_file.h"

namespace covey::store {
namespace {

/// With those for its lease and for submissions, three nodes then fit a pooler's usual session pool
/// of 20.
constexpr std::size_t connections_for_instances = 2;

/// SQLite and PostgreSQL.
class SqlBackend final : public Backend {
 public:
  explicit SqlBackend(const Options& options)
      : options_{.url = options.url, .timeout = options.timeout, .create = options.create},
        database_({.url = options.url,
                   .timeout = options.timeout,
                   .create = options.create,
                   .max_connections = connections_for_instances}) {
    if (database_.dialect() == sql::Dialect::sqlite) {
      options_.url = "sqlite:" + location();
      if (options.create) sql::prepare_store_file(location());
    } else {
      own_lease_database_.emplace(sql::ConnectOptions{
          .url = options.url, .timeout = std::min(options.timeout, options.renewal_timeout)});
      own_agent_database_.emplace(options_);
      own_submission_database_.emplace(
          sql::ConnectOptions{.url = options.url,
                              .timeout = options.timeout,
                              .max_connections = options.submit_connections});
      submission_committer_.emplace(*own_submission_database_, detector_);
    }
    const sql::Schema schema = store_schema(database_.dialect());
    const std::int64_t version = database_.version(schema);
    if (version == 0) database_.read([&](sql::Connection& db) { check_new_store(db, location()); });
    outdated_ = version == 0 ? !install_schema(database_, {}) : version < schema.latest();
    detector_.note_identity(SqlBackend::identity());
  }

  const std::string& location() const override { return database_.location(); }
  bool shared() const override { return true; }

  std::string identity() override {
    std::string identity;
    select("SELECT identity FROM covey_cluster", {},
           [&](const sql::Row& row) { identity = row.string(0); });
    return identity;
  }

  void set_identity(const std::string& identity) override {
    database_.write([&](sql::Connection& db) {
      db.run("UPDATE covey_leases SET holder = '', token = token + 1");
      db.run("UPDATE covey_cluster SET identity = $1", {identity});
      if (!outdated_) db.run("DELETE FROM covey_settings WHERE name = $1", {channel_key_setting});
    });
    detector_.note_identity(identity);
  }

  std::string fingerprint() override {
    if (database_.dialect() == sql::Dialect::sqlite) return sql::file_fingerprint(location());
    std::string text;
    select(R"(SELECT concat_ws('/', extract(epoch FROM pg_postmaster_start_time()),
                current_database(), 'covey_cluster'::regclass::oid))",
           {}, [&](const sql::Row& row) { text = row.string(0); });
    return text;
  }

  std::string database_identity() override {
    std::string identity;
    database_.read(
        [&](sql::Connection& db) { identity = sql::database_identity(db, options_.url); });
    return identity;
  }

  std::vector<std::string> warnings() override {
    std::vector<std::string> found;
    database_.read([&](sql::Connection& db) { found = server_warnings(db); });
    return found;
  }

  bool outdated() const override { return outdated_; }

  std::vector<Lease> migrate(const std::vector<Lease>& expired) override {
    std::vector<Lease> held;
    // Read in a write transaction, because its success shows that the holders could have renewed.
    database_.write([&](sql::Connection& db) { held = tables::read_leases(db, true); });
    const sql::Schema schema = store_schema(database_.dialect());
    if (database_.version(schema) < schema.latest()) {
      if (!all_expired(held, expired)) return held;
      // On a large store, building an index takes longer than any other statement may.
      sql::Database patient({.url = options_.url, .timeout = std::chrono::hours(1)});
      if (!install_schema(patient, expired)) return leases();
    }
    outdated_ = false;
    return {};
  }

  PluginTables* plugins() override { return &plugins_; }

  void open_agent(const std::string& agent) override { install_agent(database_, agent); }

  void with_agent(const std::string& agent, Access access, const AgentWork& work) override {
    const auto transaction = [&](sql::Connection& db) {
      if (access != Access::read) detector_.check(db);
      with_agent_tables(db, agent, work);
    };
    if (access == Access::write_unpooled) return sql::Database(options_).write(transaction);
    sql::Database& database = own_agent_database_ ? *own_agent_database_ : database_;
    access == Access::read ? database.read(transaction) : database.write(transaction);
  }

  std::optional<WallTime> server_time() override {
    if (database_.dialect() == sql::Dialect::sqlite) return std::nullopt;
    WallTime time = 0;
    select("SELECT (extract(epoch FROM now()) * 1000)::bigint", {},
           [&](const sql::Row& row) { time = row.integer(0); });
    return time;
  }

  ClusterSettings settings() override {
    ClusterSettings found;
    read_new_tables([&](sql::Connection& db) { found = read_settings(db); });
    return found;
  }

  ClusterSettings edit_settings(const std::function<void(ClusterSettings&)>& edit) override {
    ClusterSettings edited;
    write([&](sql::Connection& db) {
      db.run("SELECT 1 FROM covey_cluster" + db.locking("FOR UPDATE"));  // Editors take turns.
      const ClusterSettings before = edited = read_settings(db);
      edit(edited);
      for (const auto& [name, value] : before) {
        if (!edited.contains(name)) db.run("DELETE FROM covey_settings WHERE name = $1", {name});
      }
      for (const auto& [name, value] : edited) {
        if (before.contains(name) && before.at(name) == value) continue;
        db.run(R"(INSERT INTO covey_settings VALUES ($1, $2)
                  ON CONFLICT (name) DO UPDATE SET value = excluded.value)",
               {name, sql::Blob{value}});
      }
    });
    return edited;
  }

  void declare(const std::string& node, const std::string& holder,
               const std::vector<Version>& versions) override {
    write([&](sql::Connection& db) { tables::declare(db, node, holder, versions); });
  }

  std::vector<Version> versions(const VersionFilter& filter) override {
    std::vector<Version> found;
    read_new_tables([&](sql::Connection& db) { found = tables::read_versions(db, filter); });
    return found;
  }

  std::vector<Declaration> declarations(const std::string& process) override {
    std::vector<Declaration> found;
    read_new_tables([&](sql::Connection& db) { found = tables::read_declarations(db, process); });
    return found;
  }

  void deploy(const std::string& node, const Version& version) override {
    write([&](sql::Connection& db) { tables::deploy(db, node, version); });
  }

  std::vector<KeptSignal> signals(const Page& page) override {
    std::vector<KeptSignal> found;
    read_new_tables([&](sql::Connection& db) { found = tables::list_signals(db, page); });
    return found;
  }

  Outcomes commit(Transaction& transaction) override {
    refuse_if_outdated();
    const bool submits = submission_committer_ && !transaction.submissions.empty();
    return (submits ? *submission_committer_ : committer_).commit(transaction);
  }

  std::vector<Instance> list(const Filter& filter, const Page& page) override {
    std::vector<Instance> rows;
    database_.read(
        [&](sql::Connection& db) { rows = tables::list_instances(db, filter, page, outdated_); });
    return rows;
  }

  std::vector<Tally> tally(const Filter& filter) override {
    std::vector<Tally> tallies;
    database_.read(
        [&](sql::Connection& db) { tallies = tables::tally_instances(db, filter, outdated_); });
    return tallies;
  }

  std::int64_t count(const Filter& filter, std::int64_t most) override {
    std::int64_t found = 0;
    database_.read(
        [&](sql::Connection& db) { found = tables::count_instances(db, filter, most, outdated_); });
    return found;
  }

  std::vector<ProcessTally> tally_unfinished() override {
    std::vector<ProcessTally> tallies;
    database_.read([&](sql::Connection& db) { tallies = tables::tally_unfinished(db); });
    return tallies;
  }

  std::map<std::string, OrderKey> order_keys(const std::set<std::string>& keys,
                                             bool count) override {
    std::map<std::string, OrderKey> found;
    read_new_tables([&](sql::Connection& db) { found = tables::read_order_keys(db, keys, count); });
    return found;
  }

  LimitUses limit_uses() override {
    LimitUses uses;
    read_new_tables([&](sql::Connection& db) { uses = tables::read_limit_uses(db); });
    return uses;
  }

  std::map<std::string, WallTime> first_finished() override {
    std::map<std::string, WallTime> found;
    read_new_tables([&](sql::Connection& db) { found = tables::first_finished(db); });
    return found;
  }

  std::vector<std::optional<Bytes>> documents(std::span<const DocumentId> ids) override {
    std::vector<std::optional<Bytes>> found;
    database_.read([&](sql::Connection& db) { found = tables::read_documents(db, ids); });
    return found;
  }

  std::vector<Event> history(InstanceId id) override {
    std::vector<Event> events;
    database_.read([&](sql::Connection& db) { events = tables::read_history(db, id, outdated_); });
    return events;
  }

  std::size_t purge(WallTime before, std::size_t limit, const PurgeScope& scope) override {
    refuse_if_outdated();
    if (scope.process) return purge_process(before, limit, *scope.process, scope.ids);
    committer_.sweep();
    if (submission_committer_) submission_committer_->sweep();
    write([&](sql::Connection& db) { tables::erase_expired_locks(db, before); });
    std::size_t purged = 0;
    for (const auto& [process, first] : first_finished()) {
      if (first < before) purged += purge_process(before, limit - purged, process, {});
    }
    return purged;
  }

  std::size_t purge_keys(WallTime before, std::size_t limit) override {
    std::size_t purged = 0;
    write([&](sql::Connection& db) { purged = tables::purge_keys(db, before, limit); });
    return purged;
  }

  std::size_t purge_audit(WallTime before, std::size_t limit) override {
    std::size_t purged = 0;
    write([&](sql::Connection& db) { purged = tables::purge_audit(db, before, limit); });
    return purged;
  }

  std::int64_t write_audit(const AuditEntry& entry) override {
    std::int64_t id = 0;
    write([&](sql::Connection& db) { id = tables::write_audit(db, entry); });
    return id;
  }

  std::vector<AuditEntry> read_audit(const Page& page) override {
    std::vector<AuditEntry> entries;
    read_new_tables([&](sql::Connection& db) { entries = tables::read_audit(db, page); });
    return entries;
  }

  Lease edit_lease(const std::string& name, bool wait,
                   const std::function<void(Lease&)>& edit) override {
    Lease lease;
    Lease before;
    const auto work = [&](sql::Connection& db) {
      // Naming the key makes this fail on a table that pg_restore has yet to give its key.
      db.run("INSERT INTO covey_leases VALUES ($1, '', 0, 0, 0, 0) ON CONFLICT (name) DO NOTHING",
             {name});
      const auto locked = db.integer("SELECT token FROM covey_leases WHERE name = $1" +
                                         db.locking(wait ? "FOR UPDATE" : "FOR UPDATE SKIP LOCKED"),
                                     {name});
      before = lease = tables::read_lease(db, name);
      if (locked) edit(lease);
      if (lease == before) return;
      db.run(R"(UPDATE covey_leases SET holder = $2, token = $3, length_ms = $4, level = $5
                WHERE name = $1)",
             {name, lease.holder, lease.token, lease.length / std::chrono::milliseconds(1),
              lease.level});
    };
    try {
      write(work);
    } catch (const Restored& restored) {
      skip_forgotten_ids(restored);
      throw;
    }
    if (lease != before && !lease.holder.empty()) detector_.note_acquired(lease);
    return lease;
  }

  bool renew(const Fence& fence) override {
    try {
      return try_renew(fence);
    } catch (const Restored& restored) {
      skip_forgotten_ids(restored);
      throw;
    }
  }

  std::vector<Lease> leases() override {
    std::vector<Lease> held;
    lease_database().read([&](sql::Connection& db) { held = tables::read_leases(db, outdated_); });
    return held;
  }

  std::vector<std::string> owners() override {
    std::vector<std::string> names;
    lease_database().read([&](sql::Connection& db) { names = tables::read_owners(db); });
    return names;
  }

 private:
  void select(const std::string& statement, std::initializer_list<sql::Value> values,
              const sql::RowSink& sink) {
    database_.read([&](sql::Connection& db) { db.run(statement, values, sink); });
  }

  std::size_t purge_process(WallTime before, std::size_t limit, const std::string& process,
                            const std::vector<InstanceId>& ids) {
    std::size_t purged = 0;
    for (std::size_t some = 1; some > 0 && purged < limit; purged += some) {
      write([&](sql::Connection& db) {
        some = tables::purge_instances(db, before, limit - purged, process, ids);
      });
    }
    return purged;
  }

  /// Skips the work in a store of the previous release, which lacks those tables.
  void read_new_tables(const sql::Database::Work& work) {
    if (!outdated_) database_.read(work);
  }

  sql::Database& lease_database() { return own_lease_database_ ? *own_lease_database_ : database_; }

  void refuse_if_outdated() const {
    if (!outdated_) return;
    throw Unreachable(fmt::format(
        "{} is still in the previous release's format; a node of this release migrates it once the "
        "last node of that one has stopped",
        location()));
  }

  void write(const sql::Database::Work& work) {
    refuse_if_outdated();
    database_.write([&](sql::Connection& db) {
      detector_.check(db);
      work(db);
    });
  }

  /// Makes the store skip the instance ids that a restore lost, because steps may have used those
  /// ids to recognise repeated work. Throws `Unreachable` while the restore is still running, since
  /// it would set the ids back again.
  void skip_forgotten_ids(const Restored& restored) {
    bool whole = true;
    try {
      // A SQLite file may have been replaced, so the connections that are open will not do.
      sql::Database({.url = options_.url, .timeout = options_.timeout, .create = false})
          .write([&](sql::Connection& db) {
            // pg_restore makes the indexes last.
            whole = db.dialect() == sql::Dialect::sqlite ||
                    db.integer("SELECT count(to_regclass('covey_leases_pkey'))") == 1;
            if (whole) detector_.skip_forgotten_ids(db);
          });
    } catch (const Error&) {
      whole = database_.dialect() == sql::Dialect::sqlite;
    }
    if (!whole)
      throw Unreachable(fmt::format("{}; waiting for the restore to end", restored.what()));
  }

  bool try_renew(const Fence& fence) {
    std::optional<std::int64_t> renewals;
    InstanceId highest = 0;
    const auto work = [&](sql::Connection& db) {
      highest = detector_.check(db);
      renewals = db.integer(R"(UPDATE covey_leases SET renewals = renewals + 1
                               WHERE name = $1 AND token = $2 AND holder <> '' RETURNING renewals)",
                            {fence.name, fence.token});
    };
    // On PostgreSQL, renew outside a transaction. The row's lock is then not held across a round
    // trip, during which this node might freeze.
    database_.dialect() == sql::Dialect::postgres ? lease_database().read(work)
                                                  : database_.write(work);
    if (!renewals) return false;
    // Only this confirmed write shows that a synchronous standby has what was read before it.
    detector_.note_id(highest);
    detector_.note_renewed(fence, *renewals);
    return true;
  }

  static ClusterSettings read_settings(sql::Connection& db) {
    ClusterSettings found;
    db.run("SELECT name, value FROM covey_settings", {},
           [&](const sql::Row& row) { found[row.string(0)] = row.string(1); });
    return found;
  }

  sql::ConnectOptions options_;
  sql::Database database_;
  // On PostgreSQL, renewals, agents, submissions and the rest do not wait for each other's
  // connections.
  std::optional<sql::Database> own_lease_database_;
  std::optional<sql::Database> own_agent_database_;
  std::optional<sql::Database> own_submission_database_;
  std::atomic<bool> outdated_ = false;
  RestoreDetector detector_{database_.location()};
  Committer committer_{database_, detector_};
  std::optional<Committer> submission_committer_;
  SqlPluginTables plugins_{std::bind_front(&SqlBackend::read_new_tables, this),
                           std::bind_front(&SqlBackend::write, this)};
};

}  // namespace

std::unique_ptr<Backend> open_database(const Options& options) {
  return std::make_unique<SqlBackend>(options);
}

}  // namespace covey::store
