#include "store/sql/schema.h"

#include <algorithm>
#include <array>

#include "store/cluster_settings.h"
#include "store/sql/optimistic_commit.h"
#include "store/sql/positions.h"
#include "store/sql/tables.h"

namespace covey::store {
namespace {

// The backlog's index is on `id + 0` so that no planner can prefer the primary key, along which
// it would have to pass every finished instance. Its condition is on `state + 0` so that SQLite
// cannot search by that range, and pass every waiting instance to find the running. The token is
// part of a key so that PostgreSQL makes a change of holder, but not a renewal, wait for the
// commits that have pinned the lease.
constexpr const char* version_1 = R"(
CREATE TABLE covey_cluster(
  identity {text}, next_instance bigint NOT NULL, next_block bigint NOT NULL);
CREATE TABLE covey_instances(
  id {id}, epoch bigint NOT NULL, state integer NOT NULL, owner {text}, queue integer NOT NULL,
  weight integer NOT NULL, recovery integer NOT NULL, step integer NOT NULL,
  attempts integer NOT NULL, not_before bigint NOT NULL, submitted bigint NOT NULL,
  updated bigint NOT NULL, original bigint NOT NULL, document bigint NOT NULL,
  original_bytes bigint NOT NULL, document_bytes bigint NOT NULL,
  process {text}, key {text}, label {text}, error {blob}, context {blob});
CREATE INDEX covey_backlog ON covey_instances(owner, state, queue, (id + 0)) WHERE state + 0 < 2;
CREATE INDEX covey_parked ON covey_instances(id) WHERE state IN (2, 3);
CREATE INDEX covey_finished ON covey_instances(updated) WHERE state >= 4;
CREATE UNIQUE INDEX covey_keys ON covey_instances(process, key) WHERE key <> '';
CREATE TABLE covey_documents(id {id}, total_bytes bigint NOT NULL, data {blob});
CREATE TABLE covey_staged(id {id}, written bigint NOT NULL);
CREATE TABLE covey_history(
  instance bigint NOT NULL, epoch bigint NOT NULL, number integer NOT NULL,
  happened bigint NOT NULL, node {text}, step {text}, outcome {text},
  microseconds bigint NOT NULL, detail {blob}, PRIMARY KEY (instance, epoch, number)) {clustered};
CREATE TABLE covey_receipts(id {id}, attempt bigint NOT NULL, written bigint NOT NULL);
CREATE TABLE covey_leases(
  name {text} PRIMARY KEY, holder {text}, token bigint NOT NULL, renewals bigint NOT NULL,
  UNIQUE (name, token)) {clustered};
)";

// A sequence, unlike a counter row, does not make concurrent submissions wait for each other.
constexpr const char* version_1_postgres = R"(
CREATE SEQUENCE covey_instance_ids;
ALTER TABLE covey_documents ALTER data SET STORAGE EXTERNAL;
INSERT INTO covey_cluster VALUES (replace(gen_random_uuid()::text, '-', ''), 1, 1);
)";
constexpr const char* version_1_sqlite =
    "INSERT INTO covey_cluster VALUES (lower(hex(randomblob(16))), 1, 1);";

// A row of covey_keys outlives its instance. `ended` is zero until the instance is purged. Two
// nodes that submit one new key with different documents collide on covey_first_keys.
//
// covey_order has the unfinished instances of each order key. covey_terms has attributes and
// labels; PostgreSQL would write to an index of those on covey_instances at each change of the row.
//
// A node of version 1 may wake from a freeze after this has run. Every write of its instances
// touches the receipts, so their new name makes those writes fail.
constexpr const char* version_2 = R"(
UPDATE covey_leases SET holder = '', token = token + 1;
ALTER TABLE covey_leases ADD COLUMN length_ms bigint NOT NULL DEFAULT 0;
ALTER TABLE covey_leases ADD COLUMN level bigint NOT NULL DEFAULT 1;
ALTER TABLE covey_receipts RENAME TO covey_commit_receipts;
CREATE TABLE covey_settings(name {text} PRIMARY KEY, value {blob});
DROP INDEX covey_keys;
CREATE INDEX covey_keyed ON covey_instances(key, process) WHERE key <> '';
CREATE TABLE covey_keys(
  instance {id}, process {text}, key {text}, digest {blob}, is_first integer NOT NULL,
  ended bigint NOT NULL, ended_as integer NOT NULL);
CREATE UNIQUE INDEX covey_key_digests ON covey_keys(process, key, digest);
CREATE UNIQUE INDEX covey_first_keys ON covey_keys(process, key) WHERE is_first = 1;
CREATE INDEX covey_purged_keys ON covey_keys(ended) WHERE ended > 0;
ALTER TABLE covey_instances RENAME COLUMN step TO version;
ALTER TABLE covey_instances RENAME COLUMN context TO position;
CREATE TABLE covey_versions(
  id {id}, process {text}, revision bigint NOT NULL UNIQUE, created bigint NOT NULL, author {text},
  graph {blob}, steps {blob}, number bigint NOT NULL, deployed bigint NOT NULL DEFAULT 0,
  UNIQUE (process, number));
CREATE TABLE covey_declarations(
  process {text}, node {text}, holder {text}, version bigint NOT NULL,
  PRIMARY KEY (process, node)) {clustered};
CREATE TABLE covey_audit(
  id {serial}, happened bigint NOT NULL, who {blob}, node {blob}, action {blob}, detail {blob},
  outcome {blob});
CREATE TABLE covey_plugins(
  name {text} PRIMARY KEY, deployment {text}, digest {text}, bytes bigint NOT NULL,
  deployed bigint NOT NULL, library {blob});
CREATE TABLE covey_plugin_reports(node {text} PRIMARY KEY, holder {text}, data {blob});
ALTER TABLE covey_instances ADD COLUMN links {blob} DEFAULT '';
CREATE INDEX covey_sleeping ON covey_instances(owner, not_before) WHERE state = -1;
CREATE TABLE covey_signals(
  id {id}, key {text}, addressee bigint NOT NULL, document bigint NOT NULL, bytes bigint NOT NULL,
  sent bigint NOT NULL);
CREATE INDEX covey_signal_keys ON covey_signals(key, id);
CREATE INDEX covey_signal_addressees ON covey_signals(addressee) WHERE addressee > 0;
CREATE INDEX covey_signal_times ON covey_signals(sent);
CREATE TABLE covey_waits(
  instance bigint NOT NULL, key {text}, PRIMARY KEY (instance, key)) {clustered};
CREATE INDEX covey_wait_keys ON covey_waits(key, instance);
CREATE TABLE covey_locks(
  name {text} PRIMARY KEY, holder {text}, instance bigint NOT NULL, expires bigint NOT NULL);
CREATE INDEX covey_lock_times ON covey_locks(expires);
ALTER TABLE covey_instances ADD COLUMN limits {text} DEFAULT '';
ALTER TABLE covey_instances ADD COLUMN order_key {text} DEFAULT '';
ALTER TABLE covey_instances ADD COLUMN attributes {text} DEFAULT '';
ALTER TABLE covey_history ADD COLUMN input bigint NOT NULL DEFAULT -1;
CREATE TABLE covey_order(
  key {text}, instance bigint NOT NULL, PRIMARY KEY (key, instance)) {clustered};
CREATE TABLE covey_cancelled_steps(key {text} PRIMARY KEY, ends bigint NOT NULL);
CREATE TABLE covey_limits(name {text} PRIMARY KEY, used {blob} DEFAULT '');
CREATE INDEX covey_limited ON covey_instances(limits, (id + 0)) WHERE state = -3;
CREATE TABLE covey_terms(
  name {text}, value {text}, instance bigint NOT NULL,
  PRIMARY KEY (name, value, instance)) {clustered};
INSERT INTO covey_terms SELECT ' label', lower(label), id FROM covey_instances WHERE label <> '';
CREATE INDEX covey_ordered ON covey_instances(order_key, (id + 0)) WHERE order_key <> '';
CREATE INDEX covey_processes ON covey_instances(process, (id + 0));
CREATE INDEX covey_submitted ON covey_instances(submitted);
CREATE INDEX covey_terminated ON covey_instances(id) WHERE state = 5;
DROP INDEX covey_finished;
CREATE INDEX covey_finished ON covey_instances(process, updated) WHERE state >= 4;
)";

// Without a default for `level`, a node of version 1 cannot take a lease either. On SQLite its
// attempt fails anyway. A table without a primary key cannot be updated while a publication has it.
constexpr const char* version_2_postgres = R"(
ALTER TABLE covey_leases ALTER level DROP DEFAULT;
ALTER TABLE covey_cluster ADD PRIMARY KEY (identity);
ALTER TABLE covey_instances ALTER version TYPE bigint;
)";

struct LeasesHeld : std::exception {};

/// Version 1 kept a key only in its instance's row, and no digest.
void record_keys(sql::Connection& db) {
  for (InstanceId after = 0;;) {
    const std::vector<Instance> rows = tables::select_instances(
        db, "WHERE id > $1 AND key <> '' ORDER BY id LIMIT 1000", std::array<sql::Value, 1>{after});
    if (rows.empty()) return;
    after = rows.back().id;
    std::vector<std::string> digests;
    digests.reserve(rows.size());
    std::vector<Plan::Key> keys;
    for (const Instance& row : rows) {
      // Documents are read one at a time, since each may be large.
      const Bytes original = tables::read_documents(db, {&row.original, 1})[0].value_or(Bytes());
      keys.push_back({&row, digests.emplace_back(digest_of(original.view()))});
    }
    tables::write_keys(db, keys);
  }
}

/// Stores the default retention if there are instances. The first node to start could otherwise
/// shorten the retention of work that is already there.
void keep_default_retention(sql::Connection& db) {
  db.run(R"(INSERT INTO covey_settings SELECT 'keepFinished', $1
            WHERE EXISTS (SELECT 1 FROM covey_instances))",
         {sql::Blob{std::to_string(Retention().finished.count())}});
}

}  // namespace

sql::Schema store_schema(sql::Dialect dialect) {
  const bool postgres = dialect == sql::Dialect::postgres;
  return {"store",
          {std::string(version_1) + (postgres ? version_1_postgres : version_1_sqlite),
           std::string(version_2) +
               (postgres ? std::string(version_2_postgres) + OptimisticCommit::definition : "")}};
}

bool all_expired(const std::vector<Lease>& held, const std::vector<Lease>& expired) {
  return std::ranges::all_of(
      held, [&](const Lease& lease) { return std::ranges::count(expired, lease) > 0; });
}

bool install_schema(sql::Database& database, const std::vector<Lease>& expired) {
  sql::Schema schema = store_schema(database.dialect());
  schema.before = [&](sql::Connection& db, std::int64_t version) {
    if (version == 0) return;
    if (db.dialect() == sql::Dialect::postgres) {
      // Hashing a large document takes longer than a transaction may otherwise stand idle.
      db.script("SET LOCAL idle_in_transaction_session_timeout = '1min'; LOCK covey_leases");
    }
    if (!all_expired(tables::read_leases(db, true), expired)) throw LeasesHeld();
  };
  schema.after = [](sql::Connection& db, std::int64_t version) {
    if (version != 1) return;
    migrate_positions(db);
    record_keys(db);
    keep_default_retention(db);
  };
  try {
    database.install(schema);
    return true;
  } catch (const LeasesHeld&) {
    return false;
  }
}

}  // namespace covey::store
