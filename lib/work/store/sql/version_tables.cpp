#include "store/sql/version_tables.h"

namespace covey::store::tables {

void declare(sql::Connection& db, const std::string& node, const std::string& holder,
             const std::vector<Version>& versions) {
  // Writers take turns, so that revisions become visible in their order.
  db.run("SELECT 1 FROM covey_cluster" + db.locking("FOR UPDATE"));
  std::int64_t revision = *db.integer("SELECT coalesce(max(revision), 0) FROM covey_versions");
  sql::Table rows("id, process, revision, created, author, graph, steps");
  sql::Table declared("process, node, holder, version");
  for (const Version& version : versions) {
    rows.add({version.id, version.process, ++revision, wall_time(), node, sql::Blob{version.graph},
              sql::Blob{version.steps}});
    declared.add({version.process, node, holder, version.id});
  }
  db.bulk(R"(INSERT INTO covey_versions
             SELECT r.*, (SELECT coalesce(max(number), 0) + 1 FROM covey_versions v
                          WHERE v.process = r.process) FROM {rows} WHERE true
             ON CONFLICT (id) DO UPDATE SET steps = excluded.steps, revision = excluded.revision
             WHERE covey_versions.steps <> excluded.steps)",
          rows, {});
  // A node that has only lost its lease for a while declares again when it takes it back.
  db.run(R"(DELETE FROM covey_declarations AS d WHERE node = $1 OR NOT EXISTS
              (SELECT 1 FROM covey_leases l
               WHERE l.name = 'node/' || d.node AND l.holder = d.holder))",
         {node});
  db.bulk("INSERT INTO covey_declarations SELECT * FROM {rows}", declared, {});
}

std::vector<Version> read_versions(sql::Connection& db, const VersionFilter& filter) {
  std::vector<sql::Value> values{filter.after_revision};
  if (filter.process) values.emplace_back(*filter.process);
  std::vector<Version> found;
  db.query(std::string("SELECT id, process, graph, steps, number, revision, created, author"
                       " FROM covey_versions WHERE revision > $1") +
               (filter.process ? " AND process = $2" : "") + " ORDER BY revision",
           values, [&](const sql::Row& row) {
             found.push_back({row.integer(0), row.string(1), row.string(2), row.string(3),
                              row.integer(4), row.integer(5), row.integer(6), row.string(7)});
           });
  return found;
}

std::vector<Declaration> read_declarations(sql::Connection& db, const std::string& process) {
  std::vector<Declaration> found;
  db.run(R"(SELECT node, version FROM covey_declarations d
            JOIN covey_leases l ON l.name = 'node/' || d.node AND l.holder = d.holder
            WHERE process = $1 ORDER BY node)",
         {process}, [&](const sql::Row& row) { found.push_back({row.string(0), row.integer(1)}); });
  return found;
}

}  // namespace covey::store::tables
