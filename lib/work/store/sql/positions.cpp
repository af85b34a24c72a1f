#include "store/sql/positions.h"

#include <deque>
#include <map>
#include <vector>

#include "work/process.pb.h"

namespace covey::store {
namespace {

stored::Position parse_version_1(std::int64_t step, const std::string& retry_state) {
  stored::Position position;
  if (!position.ParseFromString(retry_state)) position.Clear();
  position.set_node(static_cast<std::int32_t>(step));
  return position;
}

/// A step's retries count as one run.
void note_run(stored::Position& position, const std::string& step, bool failed) {
  if (!position.last_failed() || *position.ran().rbegin() != step) position.add_ran(step);
  position.set_last_failed(failed);
}

}  // namespace

std::string position_from(std::int64_t step, const std::string& retry_state) {
  return parse_version_1(step, retry_state).SerializeAsString();
}

void migrate_positions(sql::Connection& db) {
  for (std::int64_t after = 0;;) {
    std::map<std::int64_t, stored::Position> positions;
    std::vector<std::int64_t> unfinished;
    db.run(R"(SELECT id, version, position, state FROM covey_instances
              WHERE id > $1 AND (version <> 0 OR state IN (2, 3)) ORDER BY id LIMIT 10000)",
           {after}, [&](const sql::Row& row) {
             positions[row.integer(0)] = parse_version_1(row.integer(1), row.string(2));
             if (row.integer(3) < 4) unfinished.push_back(row.integer(0));
           });
    if (positions.empty()) return;
    after = positions.rbegin()->first;
    db.run("SELECT instance, step, outcome FROM covey_history WHERE step <> '' AND instance" +
               db.among("$1") + " ORDER BY instance, epoch, number",
           {unfinished}, [&](const sql::Row& row) {
             note_run(positions.at(row.integer(0)), row.string(1), row.bytes(2) != "ok");
           });
    std::deque<std::string> encoded;
    sql::Table rows("instance, converted");
    for (const auto& [id, position] : positions)
      rows.add({id, sql::Blob{encoded.emplace_back(position.SerializeAsString())}});
    db.bulk(
        "UPDATE covey_instances SET version = 0, position = r.converted FROM {rows}"
        " WHERE id = r.instance",
        rows, {});
  }
}

}  // namespace covey::store
