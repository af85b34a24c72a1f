#include "store/sql/search.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "store/attributes.h"

namespace covey::store::tables {
namespace {

/// An index that gives fewer ids than this is read whole. Larger ones are read this many at a time.
constexpr std::int64_t few_ids = 10'000;

/// A part of an index.
struct Range {
  std::string table;
  Where where;
  std::string order;  ///< The index's columns, which make the database use it.
  std::string id = "id";
  /// If the range is in order of id, the index's expression for that.
  std::string sorted_id;
};

/// Ranges that together hold every match of one of the filter's conditions.
using Source = std::vector<Range>;

Range instance_range(std::string_view condition, std::string order, std::string sorted_id = {}) {
  Range range{"covey_instances", {}, std::move(order), "id", std::move(sorted_id)};
  range.where.text += condition;
  return range;
}

Range term_range(std::string_view name) {
  Range range{"covey_terms", {}, "value", "instance"};
  range.where.add("name =", name);
  return range;
}

Range exact_term(std::string_view name, std::string value) {
  Range range = term_range(name);
  range.where.add("value =", range.where.keep(std::move(value)));
  range.order = range.sorted_id = "instance";
  return range;
}

void add_like(Where& where, std::string_view column, const std::string& label) {
  std::string pattern;
  for (const char c : fold_case(label)) {
    if (c == '%' || c == '_' || c == '!') pattern += '!';
    pattern += c == '*' ? '%' : c;
  }
  where.text += fmt::format(" AND {} LIKE {} ESCAPE '!'", column, where.bind(where.keep(pattern)));
}

Range label_range(const std::string& label) {
  const std::string prefix = fold_case(label.substr(0, label.find('*')));
  if (prefix.size() == label.size()) return exact_term(label_term, prefix);
  Range range = term_range(label_term);
  if (!prefix.empty()) {
    range.where.add("value >=", range.where.keep(prefix));
    range.where.add("value <=", range.where.keep(prefix + "\U0010ffff"));
  }
  add_like(range.where, "value", label);
  return range;
}

void add_times(Where& where, const std::string& column, std::optional<WallTime> since,
               std::optional<WallTime> before) {
  if (since) where.add(column + " >=", *since);
  if (before) where.add(column + " <", *before);
}

/// Each column is inside an expression, so that no index but that of the ids can serve.
Where whole_condition(const sql::Connection& db, const Filter& filter) {
  Where where;
  if (!filter.states.empty()) where.text += " AND state * 1 IN " + state_list(filter.states);
  if (filter.process) where.add("process || '' =", *filter.process);
  if (filter.key) where.add("key || '' =", *filter.key);
  if (filter.owner) where.add("owner || '' =", *filter.owner);
  if (filter.order_key) where.add("order_key || '' =", *filter.order_key);
  if (filter.queue) where.add("queue * 1 =", *filter.queue);
  add_times(where, "updated * 1", filter.updated_since, filter.updated_before);
  add_times(where, "submitted * 1", filter.submitted_since, filter.submitted_before);
  if (filter.label) add_like(where, "label <> '' AND lower(label)", *filter.label);
  for (const auto& [name, value] : filter.attributes) {
    where.text += fmt::format(" AND {}('\n' || attributes, {}) > 0",
                              db.dialect() == sql::Dialect::postgres ? "strpos" : "instr",
                              where.bind(where.keep(fmt::format("\n{}={}\n", name, value))));
  }
  return where;
}

void add_finished_ranges(sql::Connection& db, const Filter& filter, Source& source) {
  std::vector<std::string> processes;
  if (filter.process) {
    processes.push_back(*filter.process);
  } else if (filter.updated_since || filter.updated_before) {
    for (const auto& [process, time] : first_finished(db)) processes.push_back(process);
  } else {
    source.push_back(instance_range(" AND state >= 4", "process, updated"));
  }
  for (const std::string& process : processes) {
    Where& where = source.emplace_back(instance_range(" AND state >= 4", "updated")).where;
    where.add("process =", where.keep(process));
    add_times(where, "updated", filter.updated_since, filter.updated_before);
  }
}

// A partial index is used only if its condition is spelt out.
Source state_source(sql::Connection& db, const Filter& filter) {
  const auto wants = [&](State state) {
    return filter.states.empty() || std::ranges::count(filter.states, state) > 0;
  };
  Source source;
  std::vector<State> active = active_states();
  std::erase_if(active, std::not_fn(wants));
  if (!active.empty()) {
    for (const std::string& owner : filter.owner ? std::vector{*filter.owner} : read_owners(db)) {
      const std::string condition = " AND state + 0 < 2 AND state IN " + state_list(active);
      Where& where = source.emplace_back(instance_range(condition, "state, queue, id + 0")).where;
      where.add("owner =", where.keep(owner));
    }
  }
  if (wants(State::halted) || wants(State::interrupted))
    source.push_back(instance_range(" AND state IN (2, 3)", "id", "id"));
  if (wants(State::completed)) {
    add_finished_ranges(db, filter, source);
  } else if (wants(State::terminated)) {
    source.push_back(instance_range(" AND state = 5", "id", "id"));
  }
  return source;
}

/// Those that are likely to be smaller come first.
std::vector<Source> sources_of(sql::Connection& db, const Filter& filter) {
  std::vector<Source> sources;
  const auto add = [&](Range range) -> Where& {
    return sources.emplace_back(Source{std::move(range)}).front().where;
  };
  if (filter.key) add(instance_range(" AND key <> ''", "process")).add("key =", *filter.key);
  for (const auto& [name, value] : filter.attributes) add(exact_term(name, value));
  if (filter.order_key)
    add(instance_range(" AND order_key <> ''", "id + 0", "id + 0"))
        .add("order_key =", *filter.order_key);
  const bool reads_all_labels = filter.label && filter.label->starts_with('*');
  if (filter.label && !reads_all_labels) add(label_range(*filter.label));
  if (!filter.states.empty() || filter.updated_since || filter.updated_before)
    sources.push_back(state_source(db, filter));
  if (filter.submitted_since || filter.submitted_before) {
    add_times(add(instance_range("", "submitted")), "submitted", filter.submitted_since,
              filter.submitted_before);
  }
  if (filter.process) add(instance_range("", "id + 0", "id + 0")).add("process =", *filter.process);
  if (reads_all_labels) add(label_range(*filter.label));
  return sources;
}

class Search {
 public:
  Search(sql::Connection& db, const Filter& filter, const Page& page,
         const std::function<bool(Where)>& visit)
      : db_(db), condition_(whole_condition(db, filter)), page_(page), visit_(visit) {}

  void run(const std::vector<Source>& sources) {
    for (const Source& source : sources) {
      std::vector<InstanceId> ids;
      for (auto range = source.begin(); range != source.end() && std::ssize(ids) < few_ids; ++range)
        read_ids(*range, ids);
      if (std::ssize(ids) < few_ids) return void(visit_ids(ids));
    }
    const auto is_sorted = [](const Source& source) {
      return source.size() == 1 && !source.front().sorted_id.empty();
    };
    const auto sorted = std::ranges::find_if(sources, is_sorted);
    const auto unsorted = std::ranges::find_if_not(sources, is_sorted);
    if (sorted != sources.end())
      return follow(sorted->front(), unsorted != sources.end() ? &*unsorted : nullptr);
    sources.empty() ? void(visit_(after_page())) : scan(*unsorted);
  }

  bool visit_ids(const std::vector<InstanceId>& ids) {
    Where where = after_page();
    where.text += " AND id" + db_.among(where.bind(ids));
    return ids.empty() || visit_(std::move(where));
  }

 private:
  void add_after(Where& where, const std::string& id) const {
    if (page_.after != 0) where.add(id + (page_.newest_first ? " <" : " >"), page_.after);
  }

  Where after_page() const {
    Where where = condition_;
    add_after(where, "id");
    return where;
  }

  void read_ids(Range range, std::vector<InstanceId>& ids) {
    const bool sorted = !range.sorted_id.empty();
    if (sorted) add_after(range.where, range.sorted_id);
    const std::string limit = range.where.bind(few_ids - std::ssize(ids));
    db_.query(fmt::format("SELECT {} FROM {} {} ORDER BY {}{} LIMIT {}", range.id, range.table,
                          range.where.text, range.order,
                          sorted && page_.newest_first ? " DESC" : "", limit),
              range.where.values, [&](const sql::Row& row) { ids.push_back(row.integer(0)); });
  }

  /// Takes time in proportion to the source's size.
  std::pair<InstanceId, InstanceId> lowest_and_highest(const Source& source) {
    InstanceId lowest = INT64_MAX;
    InstanceId highest = 0;
    for (const Range& range : source) {
      db_.query(fmt::format("SELECT min({0} * 1), max({0} * 1) FROM {1} {2}", range.id, range.table,
                            range.where.text),
                range.where.values, [&](const sql::Row& row) {
                  if (row.null(0)) return;
                  lowest = std::min(lowest, row.integer(0));
                  highest = std::max(highest, row.integer(1));
                });
    }
    return {lowest, highest};
  }

  bool ends_with_match(std::span<const InstanceId> ids) {
    Where where = condition_;
    where.text +=
        " AND id" + db_.among(where.bind(ids.last(std::min<std::size_t>(ids.size(), 200))));
    bool found = false;
    db_.query("SELECT 1 FROM covey_instances " + where.text + " LIMIT 1", where.values,
              [&](const sql::Row&) { found = true; });
    return found;
  }

  /// Goes along a range that is in order of id. Once it comes to rows that do not match, it goes on
  /// only between the lowest and highest id of the `other` source, if there is one.
  void follow(Range range, const Source* other) {
    for (;;) {
      std::vector<InstanceId> ids;
      read_ids(range, ids);
      if (ids.empty()) return;
      if (other != nullptr && !ends_with_match(ids)) {
        const auto [lowest, highest] = lowest_and_highest(*std::exchange(other, nullptr));
        range.where.add(range.sorted_id + " >=", lowest);
        range.where.add(range.sorted_id + " <=", highest);
        continue;
      }
      if (!visit_ids(ids)) return;
      page_.after = ids.back();
    }
  }

  /// Reads the table itself. If the nearest rows are not enough, it goes on only between the
  /// source's lowest and highest id.
  void scan(const Source& source) {
    InstanceId edge = page_.after;
    if (edge == 0) {
      edge = *db_.integer(page_.newest_first ? "SELECT max(id) FROM covey_instances"
                                             : "SELECT min(id) FROM covey_instances");
    }
    edge = page_.newest_first ? std::max<InstanceId>(edge - 2 * few_ids, 1) : edge + 2 * few_ids;
    Where near = after_page();
    near.add(page_.newest_first ? "id >=" : "id <=", edge);
    if (!visit_(std::move(near))) return;
    const auto [lowest, highest] = lowest_and_highest(source);
    Where rest = condition_;
    rest.add("id >=", page_.newest_first ? lowest : std::max(lowest, edge + 1));
    rest.add("id <=", page_.newest_first ? std::min(highest, edge - 1) : highest);
    visit_(std::move(rest));
  }

  sql::Connection& db_;
  const Where condition_;
  Page page_;
  const std::function<bool(Where)>& visit_;
};

/// Goes along a partial index from each value of its first column to the next.
void visit_distinct(sql::Connection& db, std::string_view column, std::string_view condition,
                    std::string_view more, const sql::RowSink& sink) {
  db.run(fmt::format(R"(WITH RECURSIVE hops(value) AS (
                          SELECT (SELECT {0} FROM covey_instances WHERE {1} ORDER BY {0} LIMIT 1)
                          UNION ALL
                          SELECT (SELECT {0} FROM covey_instances
                                  WHERE {1} AND {0} > hops.value ORDER BY {0} LIMIT 1)
                          FROM hops WHERE hops.value IS NOT NULL)
                        SELECT value{2} FROM hops WHERE value IS NOT NULL)",
                     column, condition, more),
         {}, sink);
}

}  // namespace

std::string Where::bind(sql::Value value) {
  values.push_back(value);
  return fmt::format("${}", values.size());
}

void Where::add(std::string_view test, sql::Value value) {
  text += fmt::format(" AND {} {}", test, bind(value));
}

std::string_view Where::keep(std::string owned) {
  return *kept.emplace_back(std::make_shared<const std::string>(std::move(owned)));
}

std::string state_list(const std::vector<State>& states) {
  std::set<int> numbers;
  for (const State state : states) numbers.insert(static_cast<int>(state));
  return fmt::format("({})", fmt::join(numbers, ","));
}

void search(sql::Connection& db, const Filter& filter, const Page& page, bool outdated,
            const std::function<bool(Where)>& visit) {
  if (outdated && (filter.order_key || !filter.attributes.empty())) return;
  Search search(db, filter, page, visit);
  if (!filter.ids.empty()) return void(search.visit_ids(filter.ids));
  search.run(outdated ? std::vector<Source>() : sources_of(db, filter));
}

std::vector<std::string> read_owners(sql::Connection& db) {
  std::vector<std::string> names;
  visit_distinct(db, "owner", "state + 0 < 2", "",
                 [&](const sql::Row& row) { names.push_back(row.string(0)); });
  return names;
}

std::map<std::string, WallTime> first_finished(sql::Connection& db) {
  std::map<std::string, WallTime> found;
  visit_distinct(db, "process", "state >= 4",
                 R"(, (SELECT updated FROM covey_instances WHERE state >= 4 AND process = hops.value
                       ORDER BY process, updated LIMIT 1))",
                 [&](const sql::Row& row) { found[row.string(0)] = row.integer(1); });
  return found;
}

}  // namespace covey::store::tables
