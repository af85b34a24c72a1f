#include "store/sql/purging.h"

#include <algorithm>

#include "store/attributes.h"
#include "store/sql/mailbox_tables.h"
#include "store/sql/tables.h"

namespace covey::store::tables {

std::size_t purge_instances(sql::Connection& db, WallTime before, std::size_t limit,
                            const std::string& process, const std::vector<InstanceId>& named) {
  constexpr std::int64_t max_bytes = 64 << 20;
  std::vector<sql::Value> values{before,
                                 static_cast<std::int64_t>(std::min<std::size_t>(limit, 1000))};
  named.empty() ? values.emplace_back(process) : values.emplace_back(named);
  const std::string which =
      named.empty() ? "process = $3 ORDER BY process, updated" : "id" + db.among("$3");
  std::vector<InstanceId> ids;
  std::vector<DocumentId> documents;
  std::vector<InstanceId> keyed;
  std::deque<std::pair<std::string, std::string>> texts;
  sql::Table terms(term_columns);
  std::int64_t bytes = 0;
  for (const Instance& row :
       select_instances(db,
                        "WHERE state >= 4 AND updated < $1 AND " + which + " LIMIT $2" +
                            db.locking("FOR UPDATE SKIP LOCKED"),
                        values)) {
    if (bytes > max_bytes) break;
    ids.push_back(row.id);
    documents.insert(documents.end(), {row.original, row.document});
    bytes += row.original_bytes + row.document_bytes + attached_bytes(row);
    for (const Attachment& each : links_of(row).attachments) documents.push_back(each.id);
    if (!row.key.empty()) keyed.push_back(row.id);
    for (auto& term : terms_of(row.label, row.attributes)) {
      const auto& [name, value] = texts.emplace_back(std::move(term));
      terms.add({name, value, row.id});
    }
  }
  if (!keyed.empty()) {
    db.run(R"(UPDATE covey_keys SET (ended, ended_as) =
                (SELECT updated, state FROM covey_instances WHERE id = instance)
              WHERE instance)" +
               db.among("$1"),
           {keyed});
  }
  erase_instances(db, ids);
  erase_documents(db, documents);
  erase_signals_to(db, ids);
  erase_rows(db, "covey_terms", terms);
  return ids.size();
}

std::size_t purge_keys(sql::Connection& db, WallTime before, std::size_t limit) {
  std::vector<InstanceId> ids;
  db.run("SELECT instance FROM covey_keys WHERE ended > 0 AND ended < $1 ORDER BY ended LIMIT $2",
         {before, static_cast<std::int64_t>(limit)},
         [&](const sql::Row& row) { ids.push_back(row.integer(0)); });
  if (!ids.empty()) db.run("DELETE FROM covey_keys WHERE instance" + db.among("$1"), {ids});
  return ids.size() + erase_old_signals(db, before, limit - ids.size());
}

}  // namespace covey::store::tables
