#include "store/sql/server_checks.h"

#include <fmt/core.h>

namespace covey::store {
namespace {

/// Returns the database's encoding if it lacks some characters. SQL_ASCII keeps any bytes.
std::string narrow_encoding(sql::Connection& db) {
  std::string encoding;
  if (db.dialect() == sql::Dialect::sqlite) return encoding;
  db.run("SELECT current_setting('server_encoding')", {},
         [&](const sql::Row& row) { encoding = row.string(0); });
  return encoding == "UTF8" || encoding == "SQL_ASCII" ? "" : encoding;
}

}  // namespace

void check_new_store(sql::Connection& db, const std::string& location) {
  const std::string encoding = narrow_encoding(db);
  if (encoding.empty()) return;
  throw ConfigError(
      fmt::format("{} has the encoding {}, which cannot hold every name and key; create the "
                  "database with --encoding UTF8 --template template0",
                  location, encoding));
}

std::vector<std::string> server_warnings(sql::Connection& db) {
  std::vector<std::string> warnings;
  if (db.dialect() == sql::Dialect::sqlite) return warnings;
  if (const std::string encoding = narrow_encoding(db); !encoding.empty()) {
    warnings.push_back(fmt::format(
        "the store's database has the encoding {}, so it refuses names and keys with other "
        "characters; dump it, and restore it into a UTF8 database",
        encoding));
  }
  // A slot of logical replication has a sender too, but is no standby.
  if (db.integer(R"(SELECT 1 FROM pg_stat_replication
                    WHERE current_setting('synchronous_standby_names') = ''
                    AND application_name <> 'pg_basebackup' AND pid NOT IN
                      (SELECT active_pid FROM pg_replication_slots
                       WHERE slot_type = 'logical' AND active))")) {
    warnings.emplace_back(
        "the store's server has a standby but no synchronous_standby_names, so a failover can lose "
        "acknowledged work");
  }
  return warnings;
}

}  // namespace covey::store
