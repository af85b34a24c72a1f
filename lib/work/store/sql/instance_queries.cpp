#include "store/sql/instance_queries.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "store/backend.h"
#include "store/sql/search.h"
#include "store/sql/tables.h"

namespace covey::store::tables {
namespace {

/// Whether the backlog's index has all that the filter asks about.
bool is_about_backlog(const Filter& filter) {
  return !filter.states.empty() && std::ranges::all_of(filter.states, is_active) &&
         filter == Filter{.states = filter.states, .owner = filter.owner, .queue = filter.queue};
}

Where backlog_condition(const Filter& filter) {
  Where where{"WHERE state + 0 < 2 AND state IN " + state_list(filter.states)};
  if (filter.owner) where.add("owner =", *filter.owner);
  if (filter.queue) where.add("queue =", *filter.queue);
  return where;
}

std::vector<Instance> select_page(sql::Connection& db, Where where, const std::string& id,
                                  const Page& page, bool outdated) {
  const std::string limit = where.bind(static_cast<std::int64_t>(page.limit));
  return select_instances(db,
                          fmt::format("{} ORDER BY {}{} LIMIT {}", where.text, id,
                                      page.newest_first ? " DESC" : "", limit),
                          where.values, outdated);
}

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
  // That index gives one queue in order, and one node's running instances are few enough to sort.
  if (is_about_backlog(filter) &&
      (selects_backlog(filter) || (filter.owner && filter.states == std::vector{State::running}))) {
    Where where = backlog_condition(filter);
    if (page.after != 0) where.add(page.newest_first ? "id + 0 <" : "id + 0 >", page.after);
    return select_page(db, std::move(where), "id + 0", page, outdated);
  }
  std::vector<Instance> rows;
  search(db, filter, page, outdated, [&](Where where) {
    const Page rest{.limit = page.limit - rows.size(), .newest_first = page.newest_first};
    std::ranges::move(select_page(db, std::move(where), "id", rest, outdated),
                      std::back_inserter(rows));
    return rows.size() < page.limit;
  });
  return rows;
}

std::vector<Tally> tally_instances(sql::Connection& db, const Filter& filter, bool outdated) {
  std::map<std::pair<State, int>, Tally> groups;
  const auto add = [&](const Where& where) {
    db.query("SELECT state, queue, count(*), sum(weight) FROM covey_instances " + where.text +
                 " GROUP BY state, queue",
             where.values, [&](const sql::Row& row) {
               const auto state = static_cast<State>(row.integer(0));
               const auto queue = static_cast<int>(row.integer(1));
               Tally& group = groups[{state, queue}];
               group = {state, queue, group.count + row.integer(2), group.weight + row.integer(3)};
             });
    return true;
  };
  is_about_backlog(filter) ? void(add(backlog_condition(filter)))
                           : search(db, filter, {}, outdated, add);
  const auto tallies = groups | std::views::values;
  return {tallies.begin(), tallies.end()};
}

std::int64_t count_instances(sql::Connection& db, const Filter& filter, std::int64_t most,
                             bool outdated) {
  std::int64_t count = 0;
  search(db, filter, {.newest_first = true}, outdated, [&](Where where) {
    const std::string limit = where.bind(most - count);
    db.query(fmt::format("SELECT count(*) FROM (SELECT 1 FROM covey_instances {} ORDER BY id DESC"
                         " LIMIT {}) AS found",
                         where.text, limit),
             where.values, [&](const sql::Row& row) { count += row.integer(0); });
    return count < most;
  });
  return count;
}

std::vector<ProcessTally> tally_unfinished(sql::Connection& db) {
  std::vector<ProcessTally> tallies;
  // The expressions keep the database from reading all rows along the index of the processes.
  for (const char* condition : {"state + 0 < 2 AND owner >= ''", "state IN (2, 3)"}) {
    db.run(fmt::format("SELECT process || '', state, count(*), min(updated), min(submitted),"
                       " sum(CASE WHEN length(error) > 0 THEN 1 ELSE 0 END)"
                       " FROM covey_instances WHERE {} GROUP BY process || '', state",
                       condition),
           {}, [&](const sql::Row& row) {
             tallies.push_back({row.string(0), static_cast<State>(row.integer(1)), row.integer(2),
                                row.integer(3), row.integer(4), row.integer(5)});
           });
  }
  return tallies;
}

std::vector<Event> read_history(sql::Connection& db, InstanceId id, bool outdated) {
  std::vector<Event> events;
  db.run(fmt::format(R"(SELECT happened, node, step, outcome, microseconds, detail, {}
                        FROM covey_history WHERE instance = $1 ORDER BY epoch, number)",
                     outdated ? "-1" : "input"),
         {id}, [&](const sql::Row& row) {
           events.push_back({row.integer(0), row.string(1), row.string(2), row.string(3),
                             row.integer(4), row.string(5), row.integer(6)});
         });
  return events;
}

}  // namespace covey::store::tables
