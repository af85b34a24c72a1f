#include "store/sql/sql_plugin_tables.h"

namespace covey::store {

void SqlPluginTables::put(const Plugin& plugin, std::string_view library) {
  write_([&](sql::Connection& db) {
    // While a large library is on its way, the server counts the transaction as idle.
    if (db.dialect() == sql::Dialect::postgres)
      db.script("SET LOCAL idle_in_transaction_session_timeout = '1min'");
    db.run(R"(INSERT INTO covey_plugins VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (name) DO UPDATE
              SET deployment = excluded.deployment, digest = excluded.digest,
                bytes = excluded.bytes, deployed = excluded.deployed, library = excluded.library)",
           {plugin.name, plugin.deployment, plugin.digest, plugin.bytes, plugin.deployed,
            sql::Blob{library}});
  });
}

bool SqlPluginTables::erase(const std::string& name) {
  bool found = false;
  write_([&](sql::Connection& db) {
    found =
        db.integer("DELETE FROM covey_plugins WHERE name = $1 RETURNING bytes", {name}).has_value();
  });
  return found;
}

std::vector<Plugin> SqlPluginTables::list() {
  std::vector<Plugin> found;
  read_([&](sql::Connection& db) {
    found.clear();
    db.run(
        "SELECT name, deployment, digest, bytes, deployed FROM covey_plugins"
        " ORDER BY deployed, name",
        {}, [&](const sql::Row& row) {
          found.push_back(
              {row.string(0), row.string(1), row.string(2), row.integer(3), row.integer(4)});
        });
  });
  return found;
}

std::optional<std::string> SqlPluginTables::library(const Plugin& plugin) {
  std::optional<std::string> found;
  read_([&](sql::Connection& db) {
    db.run("SELECT library FROM covey_plugins WHERE name = $1 AND deployment = $2",
           {plugin.name, plugin.deployment}, [&](const sql::Row& row) { found = row.string(0); });
  });
  return found;
}

void SqlPluginTables::report(const PluginReport& report) {
  write_([&](sql::Connection& db) {
    db.run(R"(INSERT INTO covey_plugin_reports VALUES ($1, $2, $3)
              ON CONFLICT (node) DO UPDATE SET holder = excluded.holder, data = excluded.data)",
           {report.node, report.holder, sql::Blob{report.data}});
  });
}

std::vector<PluginReport> SqlPluginTables::reports() {
  std::vector<PluginReport> found;
  read_([&](sql::Connection& db) {
    found.clear();
    db.run("SELECT node, holder, data FROM covey_plugin_reports", {}, [&](const sql::Row& row) {
      found.push_back({row.string(0), row.string(1), row.string(2)});
    });
  });
  return found;
}

}  // namespace covey::store
