#include "store/sql/tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "store/attributes.h"
#include "store/sql/mailbox_tables.h"
#include "store/sql/positions.h"
#include "store/sql/turn_tables.h"

namespace covey::store::tables {
namespace {

constexpr std::size_t bytes_per_transaction = std::size_t{4} << 20;

constexpr const char* instance_columns =
    "id, epoch, state, owner, queue, weight, recovery, version, attempts, not_before, submitted, "
    "updated, original, document, original_bytes, document_bytes, process, key, label, error, "
    "position, links, limits, order_key, attributes";
constexpr const char* version_1_columns =
    "id, epoch, state, owner, queue, weight, recovery, step, attempts, not_before, submitted, "
    "updated, original, document, original_bytes, document_bytes, process, key, label, error, "
    "context, '', '', '', ''";

void add_instance(sql::Table& table, const Instance& row, std::string_view attributes) {
  table.add({row.id,
             row.epoch,
             static_cast<int>(row.state),
             row.owner,
             row.queue,
             row.weight,
             static_cast<int>(row.recovery),
             row.version,
             row.attempts,
             row.not_before,
             row.submitted,
             row.updated,
             row.original,
             row.document,
             row.original_bytes,
             row.document_bytes,
             row.process,
             row.key,
             row.label,
             sql::Blob{row.error},
             sql::Blob{row.position},
             sql::Blob{row.links},
             row.limits,
             row.order_key,
             attributes});
}

Instance read_instance(const sql::Row& row) {
  const auto small = [&](int column) { return static_cast<int>(row.integer(column)); };
  return {.id = row.integer(0),
          .epoch = row.integer(1),
          .process = row.string(16),
          .key = row.string(17),
          .label = row.string(18),
          .state = static_cast<State>(small(2)),
          .owner = row.string(3),
          .queue = small(4),
          .weight = small(5),
          .recovery = static_cast<Recovery>(small(6)),
          .version = row.integer(7),
          .attempts = small(8),
          .not_before = row.integer(9),
          .error = row.string(19),
          .position = row.string(20),
          .submitted = row.integer(10),
          .updated = row.integer(11),
          .original = row.integer(12),
          .document = row.integer(13),
          .original_bytes = row.integer(14),
          .document_bytes = row.integer(15),
          .links = row.string(21),
          .limits = row.string(22),
          .order_key = row.string(23),
          .attributes = decode_attributes(row.bytes(24))};
}

void write_instances(sql::Connection& db, const Plan& plan) {
  std::vector<std::pair<InstanceId, Plan::Row>> rows(plan.rows.begin(), plan.rows.end());
  std::ranges::sort(rows, {}, [](const auto& row) { return row.first; });
  sql::Table created(instance_columns);
  sql::Table changed(instance_columns);
  std::deque<std::string> attributes;
  for (const auto& [id, row] : rows) {
    if (row.erased) continue;
    add_instance(row.created ? created : changed, *row.instance,
                 attributes.emplace_back(encode(row.instance->attributes)));
  }
  db.bulk("INSERT INTO covey_instances SELECT * FROM {rows}", created, {});
  // Every one of these rows exists. SQLite runs this form far faster than UPDATE .. FROM.
  db.bulk(R"(INSERT INTO covey_instances SELECT * FROM {rows} WHERE true ON CONFLICT (id) DO UPDATE
             SET epoch = excluded.epoch, state = excluded.state, owner = excluded.owner,
               queue = excluded.queue, weight = excluded.weight, recovery = excluded.recovery,
               version = excluded.version, attempts = excluded.attempts,
               not_before = excluded.not_before,
               updated = excluded.updated, document = excluded.document, error = excluded.error,
               document_bytes = excluded.document_bytes, position = excluded.position,
               links = excluded.links, limits = excluded.limits, attributes = excluded.attributes)",
          changed, {});
}

void write_terms(sql::Connection& db, const Plan& plan) {
  sql::Table added(term_columns);
  sql::Table removed(term_columns);
  for (const auto& [term, present] : plan.terms)
    (present ? added : removed).add({std::get<0>(term), std::get<1>(term), std::get<2>(term)});
  erase_rows(db, "covey_terms", removed);
  db.bulk("INSERT INTO covey_terms SELECT * FROM {rows} WHERE true ON CONFLICT DO NOTHING", added,
          {});
}

/// Reads a document with one statement for each part, so that no answer is large or slow. Returns
/// nothing if the document is erased meanwhile.
std::optional<Bytes> read_in_parts(sql::Connection& db, DocumentId id, std::size_t size) {
  std::string bytes;
  bytes.reserve(size);
  for (std::int64_t part = id; bytes.size() < size; ++part) {
    const std::size_t before = bytes.size();
    db.run("SELECT data FROM covey_documents WHERE id = $1", {part},
           [&](const sql::Row& row) { bytes += row.bytes(0); });
    if (bytes.size() == before) return std::nullopt;
  }
  return Bytes(std::move(bytes));
}

Lease lease_in(const sql::Row& row) {
  return {row.string(0),
          row.string(1),
          row.integer(2),
          row.integer(3),
          std::chrono::milliseconds(row.integer(4)),
          row.integer(5)};
}

}  // namespace

std::vector<Instance> select_instances(sql::Connection& db, const std::string& rest,
                                       std::span<const sql::Value> values, bool outdated) {
  std::vector<Instance> rows;
  db.query(fmt::format("SELECT {} FROM covey_instances {}",
                       outdated ? version_1_columns : instance_columns, rest),
           values, [&](const sql::Row& row) { rows.push_back(read_instance(row)); });
  if (!outdated) return rows;
  for (Instance& row : rows)
    row.position = position_from(std::exchange(row.version, 0), row.position);
  return rows;
}

sql::Table history_rows(const Plan& plan) {
  sql::Table history(
      "instance, epoch, number, happened, node, step, outcome, micros, detail, input");
  for (const auto& [instance, epoch, number, event] : plan.history) {
    history.add({instance, epoch, number, event.time, event.node, event.step, event.outcome,
                 event.microseconds, sql::Blob{event.detail}, event.input});
  }
  return history;
}

void write_plan(sql::Connection& db, const Plan& plan) {
  write_instances(db, plan);
  write_keys(db, plan.keys);
  db.bulk("INSERT INTO covey_history SELECT * FROM {rows}", history_rows(plan), {});
  write_mailboxes(db, plan);
  write_turns(db, plan);
  write_terms(db, plan);
  erase_documents(db, plan.dropped);
  std::vector<InstanceId> erased;
  for (const auto& [id, row] : plan.rows) {
    if (row.erased) erased.push_back(id);
  }
  erase_instances(db, erased);
  if (!erased.empty()) db.run("DELETE FROM covey_keys WHERE instance" + db.among("$1"), {erased});
}

void erase_instances(sql::Connection& db, const std::vector<InstanceId>& ids) {
  if (ids.empty()) return;
  db.run("DELETE FROM covey_instances WHERE id" + db.among("$1"), {ids});
  std::vector<DocumentId> inputs;
  db.run("DELETE FROM covey_history WHERE instance" + db.among("$1") + " RETURNING input", {ids},
         [&](const sql::Row& row) {
           if (row.integer(0) > 0) inputs.push_back(row.integer(0));
         });
  erase_documents(db, inputs);
}

void erase_rows(sql::Connection& db, const std::string& table, const sql::Table& keys) {
  if (db.dialect() == sql::Dialect::sqlite) {
    std::vector<std::string> tests;
    tests.reserve(keys.columns.size());
    for (const std::string& column : keys.columns)
      tests.push_back(fmt::format("{} = ${}", column, tests.size() + 1));
    const std::string erase =
        fmt::format("DELETE FROM {} WHERE {}", table, fmt::join(tests, " AND "));
    for (std::size_t at = 0; at < keys.cells.size(); at += tests.size())
      db.query(erase, std::span(keys.cells).subspan(at, tests.size()), {});
    return;
  }
  // Each row is looked up by its key, so that the table is not joined.
  db.bulk(fmt::format("DELETE FROM {0} WHERE ctid = ANY(ARRAY(SELECT (SELECT ctid FROM {0} t"
                      " WHERE (t.{1}) = (r.{2})) FROM {{rows}}))",
                      table, fmt::join(keys.columns, ", t."), fmt::join(keys.columns, ", r.")),
          keys, {});
}

// Most keys need no more than two, which one statement finds for all of them.
std::map<std::string, std::deque<std::int64_t>> lowest_of_keys(
    sql::Connection& db, const std::string& table, const std::string& column,
    const std::map<std::string, std::int64_t>& counts) {
  sql::Table wanted("key");
  for (const auto& [key, count] : counts) wanted.add({key});
  const auto lowest = [&](std::string_view key, std::string_view limit) {
    return fmt::format("SELECT {0} FROM {1} t WHERE t.key = {2} ORDER BY t.key, {0} LIMIT {3}",
                       column, table, key, limit);
  };
  std::map<std::string, std::deque<std::int64_t>> found;
  db.bulk(fmt::format("SELECT r.key, ({}), ({}) FROM {{rows}}", lowest("r.key", "1"),
                      lowest("r.key", "1 OFFSET 1")),
          wanted, [&](const sql::Row& row) {
            for (int each = 1; each <= 2 && !row.null(each); ++each)
              found[row.string(0)].push_back(row.integer(each));
          });
  for (auto& [key, values] : found) {
    if (values.size() < 2 || counts.at(key) <= 2) continue;
    std::deque<std::int64_t> all;
    db.run(lowest("$1", "$2"), {key, counts.at(key)},
           [&](const sql::Row& row) { all.push_back(row.integer(0)); });
    values = std::move(all);
  }
  return found;
}

std::vector<sql::Table> cut_documents(const std::vector<Document>& documents) {
  std::vector<sql::Table> tables;
  std::size_t filled = bytes_per_transaction;
  for (const auto& [id, bytes] : documents) {
    for (std::size_t at = 0; at < bytes.size(); at += part_bytes) {
      if (filled >= bytes_per_transaction) {
        tables.emplace_back(part_columns);
        filled = 0;
      }
      const auto part = bytes.view().substr(at, part_bytes);
      tables.back().add({id + static_cast<std::int64_t>(at / part_bytes),
                         static_cast<std::int64_t>(bytes.size()), sql::Blob{part}});
      filled += part.size();
    }
  }
  return tables;
}

void write_parts(sql::Connection& db, const sql::Table& parts) {
  db.bulk("INSERT INTO covey_documents SELECT * FROM {rows}", parts, {});
}

std::vector<std::optional<Bytes>> read_documents(sql::Connection& db,
                                                 std::span<const DocumentId> ids) {
  std::unordered_map<DocumentId, std::optional<Bytes>> found;
  std::vector<std::pair<DocumentId, std::int64_t>> large;
  db.run("SELECT id, total_bytes, data FROM covey_documents WHERE id" + db.among("$1"), {ids},
         [&](const sql::Row& row) {
           if (std::cmp_greater(row.integer(1), part_bytes)) {
             large.emplace_back(row.integer(0), row.integer(1));
           } else {
             found[row.integer(0)] = Bytes(row.string(2));
           }
         });
  for (const auto& [id, size] : large) found[id] = read_in_parts(db, id, size);
  std::vector<std::optional<Bytes>> documents;
  documents.reserve(ids.size());
  for (const DocumentId id : ids) documents.push_back(found[id]);
  return documents;
}

void erase_documents(sql::Connection& db, const std::vector<DocumentId>& ids) {
  if (ids.empty()) return;
  const std::string erase = "DELETE FROM covey_documents WHERE id" + db.among("$1");
  std::vector<std::int64_t> later_parts;
  db.run(erase + " RETURNING id, total_bytes", {ids}, [&](const sql::Row& row) {
    for (std::int64_t part = 1; std::cmp_less(part * part_bytes, row.integer(1)); ++part) {
      later_parts.push_back(row.integer(0) + part);
    }
  });
  if (!later_parts.empty()) db.run(erase, {later_parts});
}

KeyUses::KeyUses(sql::Connection& db, const std::vector<Submission>& submissions) {
  sql::Table wanted("process, key, digest");
  for (const Submission& submission : submissions) {
    const Instance& row = submission.instance;
    if (!row.key.empty()) wanted.add({row.process, row.key, sql::Blob{submission.digest}});
  }
  db.bulk(R"(SELECT r.process, r.key, r.digest,
               (SELECT instance FROM covey_keys k
                WHERE k.process = r.process AND k.key = r.key AND k.digest = r.digest),
               (SELECT instance FROM covey_keys k
                WHERE k.process = r.process AND k.key = r.key ORDER BY k.digest LIMIT 1)
             FROM {rows})",
          wanted, [&](const sql::Row& row) {
            if (row.null(4)) return;
            uses_[{row.string(0), row.string(1), row.string(2)}] = {row.integer(3), row.integer(4)};
          });
}

KeyUse KeyUses::of(const Submission& submission) const {
  const Instance& row = submission.instance;
  const auto found = uses_.find({row.process, row.key, submission.digest});
  return found == uses_.end() ? KeyUse() : found->second;
}

std::vector<InstanceId> KeyUses::repeated() const {
  std::vector<InstanceId> ids;
  for (const auto& [name, use] : uses_) {
    if (use.same != 0) ids.push_back(use.same);
  }
  return ids;
}

void KeyUses::read_endings(sql::Connection& db) {
  const std::vector<InstanceId> ids = repeated();
  if (ids.empty()) return;
  db.run("SELECT process, key, digest, ended_as FROM covey_keys WHERE instance" + db.among("$1"),
         {ids}, [&](const sql::Row& row) {
           uses_[{row.string(0), row.string(1), row.string(2)}].ended_as =
               static_cast<State>(row.integer(3));
         });
}

void write_keys(sql::Connection& db, const std::vector<Plan::Key>& keys) {
  sql::Table table("instance, process, key, digest, is_first");
  for (const auto& [row, digest, first] : keys) {
    table.add({row->id, row->process, row->key, sql::Blob{digest}, first ? 1 : 0});
  }
  db.bulk("INSERT INTO covey_keys SELECT r.*, 0, 0 FROM {rows}", table, {});
}

std::vector<Lease> read_leases(sql::Connection& db, bool outdated) {
  std::vector<Lease> held;
  db.run(fmt::format("SELECT name, holder, token, renewals, {} FROM covey_leases"
                     " WHERE holder <> '' ORDER BY name",
                     outdated ? "0, 1" : "length_ms, level"),
         {}, [&](const sql::Row& row) { held.push_back(lease_in(row)); });
  return held;
}

Lease read_lease(sql::Connection& db, const std::string& name, std::string_view lock) {
  Lease lease{name};
  db.run(
      "SELECT name, holder, token, renewals, length_ms, level FROM covey_leases WHERE name = $1" +
          db.locking(lock),
      {name}, [&](const sql::Row& row) { lease = lease_in(row); });
  return lease;
}

}  // namespace covey::store::tables
