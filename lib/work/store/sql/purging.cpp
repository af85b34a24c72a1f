#include "store/sql/purging.h"

#include <algorithm>

#include "store/sql/mailbox_tables.h"
#include "store/sql/tables.h"

namespace covey::store::tables {

std::size_t purge_instances(sql::Connection& db, WallTime before, std::size_t limit) {
  constexpr std::int64_t max_bytes = 64 << 20;
  std::vector<InstanceId> ids;
  std::vector<DocumentId> documents;
  std::vector<InstanceId> keyed;
  std::int64_t bytes = 0;
  db.run(
      R"(SELECT id, original, document, original_bytes + document_bytes, key, links
            FROM covey_instances WHERE state >= 4 AND updated < $1 ORDER BY updated LIMIT $2)" +
          db.locking("FOR UPDATE SKIP LOCKED"),
      {before, static_cast<std::int64_t>(std::min<std::size_t>(limit, 1000))},
      [&](const sql::Row& row) {
        if (bytes > max_bytes) return;
        ids.push_back(row.integer(0));
        documents.insert(documents.end(), {row.integer(1), row.integer(2)});
        bytes += row.integer(3);
        for (const Attachment& each : decode_links(row.bytes(5)).attachments) {
          documents.push_back(each.id);
          bytes += each.bytes;
        }
        if (!row.bytes(4).empty()) keyed.push_back(ids.back());
      });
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
  erase_expired_locks(db, before);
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
