#include "store/sql/version_tables.h"

namespace covey::store::tables {

namespace {

/// Returns the last revision.
std::int64_t write_versions(sql::Connection& db, const std::string& node,
                            const std::vector<Version>& versions) {
  // Writers take turns, so that revisions become visible in their order.
  db.run("SELECT 1 FROM covey_cluster" + db.locking("FOR UPDATE"));
  std::int64_t revision = *db.integer("SELECT coalesce(max(revision), 0) FROM covey_versions");
  sql::Table rows("id, process, revision, created, author, graph, steps");
  for (const Version& version : versions) {
    rows.add({version.id, version.process, ++revision, wall_time(), node, sql::Blob{version.graph},
              sql::Blob{version.steps}});
  }
  db.bulk(R"(INSERT INTO covey_versions
             SELECT r.*, (SELECT coalesce(max(number), 0) + 1 FROM covey_versions v
                          WHERE v.process = r.process), 0 FROM {rows} WHERE true
             ON CONFLICT (id) DO UPDATE SET steps = excluded.steps, revision = excluded.revision
             WHERE length(excluded.steps) > 0 AND covey_versions.steps <> excluded.steps)",
          rows, {});
  return revision;
}

}  // namespace

void declare(sql::Connection& db, const std::string& node, const std::string& holder,
             const std::vector<Version>& versions) {
  write_versions(db, node, versions);
  sql::Table declared("process, node, holder, version");
  for (const Version& version : versions) declared.add({version.process, node, holder, version.id});
  // A node that has only lost its lease for a while declares again when it takes it back.
  db.run(R"(DELETE FROM covey_declarations AS d WHERE node = $1 OR NOT EXISTS
              (SELECT 1 FROM covey_leases l
               WHERE l.name = 'node/' || d.node AND l.holder = d.holder))",
         {node});
  db.bulk("INSERT INTO covey_declarations SELECT * FROM {rows}", declared, {});
}

void deploy(sql::Connection& db, const std::string& node, const Version& version) {
  const std::int64_t revision =
      write_versions(db, node, version.id != 0 ? std::vector{version} : std::vector<Version>());
  db.run(
      "UPDATE covey_versions SET deployed = $1, revision = $2"
      " WHERE process = $3 AND deployed > 0",
      {no_longer_deployed, revision + 1, version.process});
  db.run(R"(UPDATE covey_versions SET revision = $1,
              deployed = (SELECT max(number) FROM covey_versions WHERE process = $2)
            WHERE id = $3)",
         {revision + 2, version.process, version.id});
}

std::vector<Version> read_versions(sql::Connection& db, const VersionFilter& filter) {
  std::vector<sql::Value> values{filter.after_revision, filter.wanted};
  if (filter.process) values.emplace_back(*filter.process);
  std::vector<Version> found;
  db.query(
      std::string("SELECT id, process, graph, steps, number, revision, created, author, deployed"
                  " FROM covey_versions WHERE (revision > $1 OR id") +
          db.among("$2") + ")" + (filter.process ? " AND process = $3" : "") + " ORDER BY revision",
      values, [&](const sql::Row& row) {
        found.push_back({row.integer(0), row.string(1), row.string(2), row.string(3),
                         row.integer(4), row.integer(5), row.integer(6), row.string(7),
                         row.integer(8)});
      });
  return found;
}

std::vector<Declaration> read_declarations(sql::Connection& db, const std::string& process) {
  std::vector<Declaration> found;
  db.run(R"(SELECT node, version FROM covey_declarations d
            JOIN covey_leases l ON l.name = 'node/' || d.node AND l.holder = d.holder
            WHERE process = $1
            UNION ALL SELECT '', id FROM covey_versions WHERE process = $1 AND deployed > 0
            ORDER BY 1)",
         {process}, [&](const sql::Row& row) { found.push_back({row.string(0), row.integer(1)}); });
  return found;
}

}  // namespace covey::store::tables
