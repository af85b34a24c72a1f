#include "store/sql/turn_tables.h"

#include <array>
#include <limits>
#include <utility>

#include "base/hash.h"
#include "store/sql/tables.h"

namespace covey::store::tables {
namespace {

/// Keys share this many locks of each kind, since the server has room for only a few thousand.
constexpr std::int64_t order_key_locks = 128;

using KeysWanted = std::map<std::string, OrderKeyWanted>;

/// Transactions that end instances of one key take turns, and so do those that add to it.
void lock_keys(sql::Connection& db, const KeysWanted& wanted) {
  std::set<std::int64_t> locks;
  for (const auto& [key, each] : wanted) {
    const auto lock = static_cast<std::int64_t>(stable_hash(key) % order_key_locks);
    if (!each.ending.empty()) locks.insert(lock);
    if (each.may_join) locks.insert(order_key_locks + lock);
  }
  db.run(R"(SELECT count(pg_advisory_xact_lock('covey_order'::regclass::oid::integer, n::integer))
            FROM unnest($1) n)",
         {std::vector(locks.begin(), locks.end())});
}

/// Locks the entries of the instances that end, and the last entry of each key that is added to. So
/// a new instance is held only behind one whose end will see it, and other keys are not kept
/// waiting.
void lock_entries(sql::Connection& db, const KeysWanted& wanted) {
  sql::Table entries("key, instance");
  for (const auto& [key, each] : wanted) {
    for (const InstanceId id : each.ending) entries.add({key, id});
    if (each.may_join) entries.add({key, std::numeric_limits<InstanceId>::max()});
  }
  db.bulk(R"(SELECT count((SELECT instance FROM covey_order t
                           WHERE t.key = r.key AND t.instance <= r.instance
                           ORDER BY t.key DESC, t.instance DESC LIMIT 1 FOR UPDATE)) FROM {rows})",
          entries, {});
}

void write_cancelled_steps(sql::Connection& db, const CancelledSteps& cancelled) {
  if (cancelled.empty()) return;
  db.run(
      "DELETE FROM covey_cancelled_steps WHERE key IN (SELECT key FROM covey_cancelled_steps WHERE "
      "ends < $1" +
          db.locking("FOR UPDATE SKIP LOCKED") + ")",
      {wall_time()});
  for (const auto& [key, ends] : cancelled) {
    db.run(R"(INSERT INTO covey_cancelled_steps VALUES ($1, $2)
              ON CONFLICT (key) DO UPDATE SET ends = excluded.ends)",
           {key, ends});
  }
}

}  // namespace

OrderRead lock_order_keys(sql::Connection& db,
                          const std::map<std::string, OrderKeyWanted>& wanted) {
  if (wanted.empty()) return {};
  if (db.dialect() == sql::Dialect::postgres) {
    lock_keys(db, wanted);
    lock_entries(db, wanted);
  }
  OrderRead read;
  std::map<std::string, std::int64_t> counts;
  for (const auto& [key, each] : wanted) {
    counts.emplace_hint(counts.end(), key, each.lowest());
    read.keys.try_emplace(read.keys.end(), key);
  }
  for (const auto& [key, ids] : lowest_of_keys(db, "covey_order", "instance", counts))
    read.keys[key].insert(ids.begin(), ids.end());
  db.run("SELECT key, ends FROM covey_cancelled_steps WHERE ends > $1", {wall_time()},
         [&](const sql::Row& row) { read.cancelled[row.string(0)] = row.integer(1); });
  return read;
}

LimitsRead lock_limits(sql::Connection& db, const std::set<std::string>& wanted) {
  if (wanted.empty()) return {};
  LimitsRead read;
  sql::Table limits("name");
  std::deque<std::string> setting_names;
  sql::Table settings("name");
  for (const std::string& name : wanted) {
    limits.add({name});
    for (std::string& each : limit_settings(name))
      settings.add({setting_names.emplace_back(std::move(each))});
  }
  // This locks the rows, in order, and makes those that are new. The time is taken once each is
  // held.
  const bool postgres = db.dialect() == sql::Dialect::postgres;
  db.bulk(std::string(R"(INSERT INTO covey_limits(name) SELECT r.name FROM {rows} WHERE true
                         ON CONFLICT (name) DO UPDATE SET used = covey_limits.used
                         RETURNING name, used)") +
              (postgres ? ", (extract(epoch FROM clock_timestamp()) * 1000)::bigint" : ""),
          limits, [&](const sql::Row& row) {
            read.uses[row.string(0)] = decode_limit_use(row.bytes(1));
            if (postgres) read.server_time = row.integer(2);
          });
  db.bulk("SELECT r.name, (SELECT value FROM covey_settings s WHERE s.name = r.name) FROM {rows}",
          settings, [&](const sql::Row& row) {
            if (!row.null(1)) read.settings[row.string(0)] = row.string(1);
          });
  // These rows are locked out of order, so waiting for one could deadlock.
  read.waiting = [&db](const std::string& limit, std::int64_t count) {
    return select_instances(db,
                            "WHERE state = -3 AND limits = $1 ORDER BY limits, id + 0 LIMIT $2" +
                                db.locking("FOR UPDATE SKIP LOCKED"),
                            std::array<sql::Value, 2>{limit, count});
  };
  return read;
}

void write_turns(sql::Connection& db, const Plan& plan) {
  sql::Table joined("key, instance");
  sql::Table left("key, instance");
  for (const auto& [entry, present] : plan.order.unfinished)
    (present ? joined : left).add({entry.first, entry.second});
  erase_rows(db, "covey_order", left);
  db.bulk("INSERT INTO covey_order SELECT * FROM {rows} WHERE true ON CONFLICT DO NOTHING", joined,
          {});
  write_cancelled_steps(db, plan.order.cancelled);
  for (const auto& [name, use] : plan.limits)
    db.run("UPDATE covey_limits SET used = $2 WHERE name = $1", {name, sql::Blob{encode(use)}});
}

std::map<std::string, OrderKey> read_order_keys(sql::Connection& db,
                                                const std::set<std::string>& keys, bool count) {
  sql::Table wanted("key");
  for (const std::string& key : keys) wanted.add({key});
  std::map<std::string, OrderKey> found;
  db.bulk(std::string(R"(SELECT r.key, (SELECT instance FROM covey_order o WHERE o.key = r.key
                                        ORDER BY o.key, instance LIMIT 1), )") +
              (count ? "(SELECT count(*) FROM covey_order o WHERE o.key = r.key)" : "0") +
              " FROM {rows}",
          wanted, [&](const sql::Row& row) {
            if (!row.null(1)) found[row.string(0)] = {row.integer(1), row.integer(2)};
          });
  return found;
}

LimitUses read_limit_uses(sql::Connection& db) {
  LimitUses uses;
  db.run("SELECT name, used FROM covey_limits", {},
         [&](const sql::Row& row) { uses[row.string(0)] = decode_limit_use(row.bytes(1)); });
  return uses;
}

}  // namespace covey::store::tables
