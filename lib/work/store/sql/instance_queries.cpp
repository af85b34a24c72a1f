#include "store/sql/instance_queries.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "store/backend.h"
#include "store/sql/tables.h"

namespace covey::store::tables {
namespace {

bool is_parked(State state) {
  return !is_active(state) && !is_finished(state);
}

/// Returns whether a page is read through the backlog's index. That index gives one queue in order,
/// and the running instances are few enough to sort. Any other filter is read in order of id, so
/// that the database does not sort all matches for each page.
bool pages_by_backlog(const Filter& filter) {
  return selects_backlog(filter) ||
         (filter.ids.empty() && filter.states == std::vector{State::running});
}

/// A filter as SQL. It borrows the filter's strings.
struct Where {
  Where(const sql::Connection& db, const Filter& filter, bool by_backlog) {
    if (!filter.ids.empty()) text += " AND id" + db.among(bind(filter.ids));
    if (!filter.states.empty()) {
      std::string states;
      for (const State state : std::set(filter.states.begin(), filter.states.end())) {
        states += fmt::format(",{}", static_cast<int>(state));
      }
      text += fmt::format(" AND state IN ({})", states.substr(1));
      // A partial index is sure to be used only if its condition is spelt out.
      const auto only = [&](auto kind) {
        return filter.ids.empty() && std::ranges::all_of(filter.states, kind);
      };
      if (by_backlog && only(is_active)) text += " AND state + 0 < 2";
      if (only(is_parked)) text += " AND state IN (2, 3)";
    }
    if (filter.key) text += " AND key <> ''";
    if (filter.process) add("process =", *filter.process);
    if (filter.key) add("key =", *filter.key);
    if (filter.owner) add("owner =", *filter.owner);
    if (filter.queue) add("queue =", *filter.queue);
    if (filter.updated_before) add("updated <", *filter.updated_before);
    if (filter.updated_since) add("updated >=", *filter.updated_since);
  }

  std::string bind(sql::Value value) {
    values.push_back(value);
    return fmt::format("${}", values.size());
  }
  void add(std::string_view test, sql::Value value) {
    text += fmt::format(" AND {} {}", test, bind(value));
  }

  std::string text = "WHERE true";
  std::vector<sql::Value> values;
};

}  // namespace

std::vector<Instance> list_instances(sql::Connection& db, const Filter& filter, const Page& page,
                                     bool outdated) {
  if (filter.due_by) {
    return select_instances(
        db, "WHERE state = -1 AND owner = $1 AND not_before <= $2 ORDER BY not_before LIMIT $3",
        std::array<sql::Value, 3>{filter.owner.value(), *filter.due_by,
                                  static_cast<std::int64_t>(page.limit)},
        outdated);
  }
  const bool by_backlog = pages_by_backlog(filter);
  Where where(db, filter, by_backlog);
  const std::string id = by_backlog ? "id + 0" : "id";
  if (page.after != 0) where.add(id + (page.newest_first ? " <" : " >"), page.after);
  const auto limit = where.bind(static_cast<std::int64_t>(page.limit));
  return select_instances(db,
                          fmt::format("{} ORDER BY {}{} LIMIT {}", where.text, id,
                                      page.newest_first ? " DESC" : "", limit),
                          where.values, outdated);
}

std::vector<Tally> tally_instances(sql::Connection& db, const Filter& filter) {
  std::vector<Tally> tallies;
  const Where where(db, filter, true);
  db.query("SELECT state, queue, count(*), sum(weight) FROM covey_instances " + where.text +
               " GROUP BY state, queue ORDER BY state, queue",
           where.values, [&](const sql::Row& row) {
             tallies.push_back({static_cast<State>(row.integer(0)),
                                static_cast<int>(row.integer(1)), row.integer(2), row.integer(3)});
           });
  return tallies;
}

std::vector<Event> read_history(sql::Connection& db, InstanceId id) {
  std::vector<Event> events;
  db.run(R"(SELECT happened, node, step, outcome, microseconds, detail FROM covey_history
            WHERE instance = $1 ORDER BY epoch, number)",
         {id}, [&](const sql::Row& row) {
           events.push_back({row.integer(0), row.string(1), row.string(2), row.string(3),
                             row.integer(4), row.string(5)});
         });
  return events;
}

/// Hops along the backlog's index from one owner to the next.
std::vector<std::string> read_owners(sql::Connection& db) {
  std::vector<std::string> names;
  db.run(R"(WITH RECURSIVE hops(owner) AS (
              SELECT (SELECT owner FROM covey_instances
                      WHERE state + 0 < 2 ORDER BY owner LIMIT 1)
              UNION ALL
              SELECT (SELECT i.owner FROM covey_instances i
                      WHERE i.state + 0 < 2 AND i.owner > hops.owner ORDER BY i.owner LIMIT 1)
              FROM hops WHERE hops.owner IS NOT NULL)
            SELECT owner FROM hops WHERE owner IS NOT NULL)",
         {}, [&](const sql::Row& row) { names.push_back(row.string(0)); });
  return names;
}

}  // namespace covey::store::tables
