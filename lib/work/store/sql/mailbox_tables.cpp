#include "store/sql/mailbox_tables.h"

#include <algorithm>
#include <set>

#include "store/sql/tables.h"

namespace covey::store::tables {
namespace {

constexpr std::string_view select_signals =
    "SELECT id, key, addressee, document, bytes, sent FROM covey_signals ";

KeptSignal signal_in(const sql::Row& row) {
  return {row.integer(0), row.string(1),  row.integer(2),
          row.integer(3), row.integer(4), row.integer(5)};
}

/// Returns the server's time, if there is a server. SQLite has one writer at a time anyway.
std::optional<WallTime> take_turn(sql::Connection& db) {
  if (db.dialect() != sql::Dialect::postgres) return std::nullopt;
  return db.integer(R"(SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint
                       FROM pg_advisory_xact_lock('covey_signals'::regclass::oid::bigint))");
}

void read_kept(sql::Connection& db, const std::map<std::string, std::int64_t>& keys,
               Mailboxes& read) {
  std::vector<std::int64_t> ids;
  for (const auto& [key, lowest] : lowest_of_keys(db, "covey_signals", "id", keys))
    ids.insert(ids.end(), lowest.begin(), lowest.end());
  if (ids.empty()) return;
  db.run(std::string(select_signals) + "WHERE id" + db.among("$1") + " ORDER BY id", {ids},
         [&](const sql::Row& row) { read.kept[row.string(1)].push_back(signal_in(row)); });
}

void write_waits(sql::Connection& db, const Plan& plan) {
  std::vector<InstanceId> changed;
  std::set<std::pair<InstanceId, std::string>> waits;
  for (const auto& [id, row] : plan.rows) {
    if (!row.awaits_changed) continue;
    changed.push_back(id);
    for (std::string& key : links_of(*row.instance).awaits) waits.emplace(id, std::move(key));
  }
  if (changed.empty()) return;
  db.run("DELETE FROM covey_waits WHERE instance" + db.among("$1"), {changed});
  sql::Table rows("instance, key");
  for (const auto& [id, key] : waits) rows.add({id, key});
  db.bulk("INSERT INTO covey_waits SELECT * FROM {rows}", rows, {});
}

std::size_t erase_signals(sql::Connection& db, const std::string& condition,
                          std::initializer_list<sql::Value> values) {
  std::vector<DocumentId> documents;
  db.run("DELETE FROM covey_signals WHERE " + condition + " RETURNING document", values,
         [&](const sql::Row& row) { documents.push_back(row.integer(0)); });
  erase_documents(db, documents);
  return documents.size();
}

}  // namespace

Mailboxes lock_mailboxes(sql::Connection& db, const MailboxesWanted& wanted) {
  if (!wanted.any) return {};
  Mailboxes read{.server_time = take_turn(db)};
  read_kept(db, wanted.kept, read);
  read.sleepers = lowest_of_keys(db, "covey_waits", "instance", wanted.sleepers);
  if (!wanted.sleepers.empty())
    read.last_signal = *db.integer("SELECT coalesce(max(id), 0) FROM covey_signals");
  for (const std::string& name : wanted.locks) {
    db.run("SELECT holder, instance, expires FROM covey_locks WHERE name = $1", {name},
           [&](const sql::Row& row) {
             read.locks[name] = {row.string(0), row.integer(1), row.integer(2)};
           });
  }
  return read;
}

void write_mailboxes(sql::Connection& db, const Plan& plan) {
  write_waits(db, plan);
  const MailboxWrites& writes = plan.mailboxes;
  if (!writes.taken.empty())
    db.run("DELETE FROM covey_signals WHERE id" + db.among("$1"), {writes.taken});
  if (!writes.kept.empty()) {
    sql::Table kept("id, key, addressee, document, bytes, sent");
    for (const auto& [id, each] : writes.kept)
      kept.add({id, each.key, each.addressee, each.document, each.bytes, each.sent});
    db.bulk("INSERT INTO covey_signals SELECT * FROM {rows}", kept, {});
  }
  for (const auto& [name, lock] : writes.locks) {
    db.run("DELETE FROM covey_locks WHERE name = $1", {name});
    if (!lock) continue;
    db.run("INSERT INTO covey_locks VALUES ($1, $2, $3, $4)",
           {name, lock->user, lock->instance, lock->expires});
  }
}

std::vector<KeptSignal> list_signals(sql::Connection& db, const Page& page) {
  std::vector<KeptSignal> found;
  db.run(std::string(select_signals) + "WHERE id > $1 ORDER BY id LIMIT $2",
         {page.after, static_cast<std::int64_t>(std::min<std::size_t>(page.limit, INT64_MAX))},
         [&](const sql::Row& row) { found.push_back(signal_in(row)); });
  return found;
}

// Only its addressee could take such a signal, so this needs no turn.
void erase_signals_to(sql::Connection& db, const std::vector<InstanceId>& addressees) {
  if (addressees.empty()) return;
  erase_signals(db, "addressee > 0 AND addressee" + db.among("$1"), {addressees});
}

std::size_t erase_old_signals(sql::Connection& db, WallTime before, std::size_t limit) {
  if (!db.integer("SELECT id FROM covey_signals WHERE sent < $1 LIMIT 1", {before})) return 0;
  take_turn(db);
  return erase_signals(db, R"(id IN (SELECT id FROM covey_signals s WHERE sent < $1 AND NOT EXISTS
                                (SELECT 1 FROM covey_instances i WHERE i.id = s.addressee) LIMIT $2))",
                       {before, static_cast<std::int64_t>(limit)});
}

void erase_expired_locks(sql::Connection& db, WallTime before) {
  db.run("DELETE FROM covey_locks WHERE name IN (SELECT name FROM covey_locks WHERE expires < $1" +
             db.locking("FOR UPDATE SKIP LOCKED") + ")",
         {before});
}

}  // namespace covey::store::tables
