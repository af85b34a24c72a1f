#include "store/sql/turn_tables.h"

#include <array>
#include <utility>

#include "base/hash.h"
#include "store/sql/tables.h"

namespace covey::store::tables {
namespace {

/// Keys share this many locks of each kind, since the server has room for only a few thousand.
constexpr std::int64_t order_key_locks = 128;

/// A transaction that ends instances of a key holds its first lock. The second is held to add an
/// instance to the key, or to end its last. So submissions seldom wait for the running work.
enum class OrderLock { ending, joining };

/// By key: how many of its lowest ids are to be read.
using KeyCounts = std::map<std::string, std::int64_t>;

void read_under_lock(sql::Connection& db, OrderLock kind, const KeyCounts& counts,
                     OrderKeys& read) {
  if (counts.empty()) return;
  if (db.dialect() == sql::Dialect::postgres) {
    std::set<std::int64_t> locks;
    for (const auto& [key, count] : counts)
      locks.insert(static_cast<int>(kind) * order_key_locks +
                   static_cast<std::int64_t>(stable_hash(key) % order_key_locks));
    db.run(R"(SELECT count(pg_advisory_xact_lock('covey_order'::regclass::oid::integer, n::integer))
              FROM unnest($1) n)",
           {std::vector(locks.begin(), locks.end())});
  }
  for (const auto& [key, count] : counts) read[key].clear();
  for (const auto& [key, ids] : lowest_of_keys(db, "covey_order", "instance", counts))
    read[key].insert(ids.begin(), ids.end());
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
  OrderRead read;
  KeyCounts counts;
  for (const auto& [key, each] : wanted) {
    if (each.may_pass) counts.emplace_hint(counts.end(), key, each.lowest);
  }
  read_under_lock(db, OrderLock::ending, std::exchange(counts, {}), read.keys);
  for (const auto& [key, each] : wanted) {
    // SQLite has one writer at a time, so what was read there cannot have changed.
    const bool may_end_last =
        db.dialect() == sql::Dialect::postgres && std::ssize(read.keys[key]) < each.lowest;
    if (each.may_join || may_end_last) counts.emplace_hint(counts.end(), key, each.lowest);
  }
  read_under_lock(db, OrderLock::joining, counts, read.keys);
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
