#include "store/sql/positions.h"

#include <deque>

#include "work/process.pb.h"

namespace covey::store {
namespace {

stored::Position parse_version_1(std::int64_t step, const std::string& retry_state) {
  stored::Position position;
  if (!position.ParseFromString(retry_state)) position.Clear();
  position.set_node(static_cast<std::int32_t>(step));
  return position;
}

}  // namespace

std::string position_from(std::int64_t step, const std::string& retry_state) {
  return parse_version_1(step, retry_state).SerializeAsString();
}

void migrate_positions(sql::Connection& db) {
  // The outcome's first letter and the step's name come as one text.
  constexpr const char* next_page = R"(
    SELECT id, version, position, CASE WHEN state < 4 THEN
      (SELECT substr(outcome, 1, 1) || step FROM covey_history
       WHERE instance = id AND step <> '' ORDER BY epoch DESC, number DESC LIMIT 1) END
    FROM covey_instances WHERE id > $1 AND version <> 0 ORDER BY id LIMIT 10000)";
  for (std::int64_t after = 0;;) {
    std::deque<std::string> positions;
    sql::Table rows("instance, converted");
    db.run(next_page, {after}, [&](const sql::Row& row) {
      stored::Position position = parse_version_1(row.integer(1), row.string(2));
      if (const std::string last = row.string(3); !last.empty()) {
        position.set_last_step(last.substr(1));
        position.set_last_step_succeeded(last.front() == 'o');
      }
      rows.add({row.integer(0), sql::Blob{positions.emplace_back(position.SerializeAsString())}});
    });
    if (positions.empty()) return;
    after = std::get<std::int64_t>(rows.cells[rows.cells.size() - 2]);
    db.bulk(
        "UPDATE covey_instances SET version = 0, position = r.converted FROM {rows}"
        " WHERE id = r.instance",
        rows, {});
  }
}

}  // namespace covey::store
