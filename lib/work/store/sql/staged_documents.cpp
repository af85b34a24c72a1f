#include "store/sql/staged_documents.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "store/sql/tables.h"

namespace covey::store {
namespace {

constexpr WallTime staged_lifetime_ms = WallTime{10} * 60 * 1000;
/// SQLite's write-ahead log grows to about this size between two checkpoints.
constexpr std::int64_t write_ahead_log_bytes = 24 << 20;

std::vector<DocumentId> ids_of(const std::vector<Document>& documents) {
  std::vector<DocumentId> ids;
  for (const Document& document : documents) {
    if (document.id != 0) ids.push_back(document.id);
  }
  return ids;
}

std::vector<DocumentId> remove_marks(sql::Connection& db, const std::string& condition,
                                     sql::Value value) {
  std::vector<DocumentId> ids;
  db.run(fmt::format("DELETE FROM covey_staged WHERE {} RETURNING id", condition), {value},
         [&](const sql::Row& row) { ids.push_back(row.integer(0)); });
  return ids;
}

/// SQLite needs room even to delete, so documents that would fill its disk are refused beforehand.
void check_room(sql::Connection& db, const std::string& file,
                const std::vector<Document>& documents) {
  std::int64_t needed = 0;
  for (const Document& document : documents) needed += std::ssize(document.bytes.view());
  needed += std::min(needed, write_ahead_log_bytes);
  std::error_code unknown;
  const std::filesystem::space_info disk = std::filesystem::space(file, unknown);
  if (unknown || disk.capacity == 0) return;
  const std::int64_t room =
      static_cast<std::int64_t>(disk.available) +
      *db.integer("SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size");
  if (room >= needed) return;
  throw Unreachable(fmt::format("{}: its disk has room for {} MiB, and this write needs {} MiB",
                                file, room >> 20, needed >> 20));
}

}  // namespace

void StagedDocuments::Abandoned::add(const std::vector<DocumentId>& ids) {
  const std::lock_guard lock(mutex_);
  ids_.insert(ids_.end(), ids.begin(), ids.end());
}

void StagedDocuments::Abandoned::remove(const Write& write) {
  std::vector<DocumentId> ids;
  {
    const std::lock_guard lock(mutex_);
    ids.swap(ids_);
  }
  if (ids.empty()) return;
  try {
    write([&](sql::Connection& db) {
      tables::erase_documents(db, remove_marks(db, "id" + db.among("$1"), ids));
    });
  } catch (...) {
    add(ids);
    throw;
  }
}

StagedDocuments::StagedDocuments(const std::vector<Document>& documents,
                                 std::shared_ptr<Abandoned> abandoned)
    : documents_(documents), abandoned_(std::move(abandoned)), ids_(ids_of(documents)) {}

StagedDocuments::~StagedDocuments() {
  if (begun_) abandoned_->add(ids_);
}

void StagedDocuments::write(const sql::Database& database, const Write& write) {
  if (written_) return;
  sql::Table marks("id, written");
  for (const DocumentId id : ids_) marks.add({id, wall_time()});
  write([&](sql::Connection& db) {
    if (!begun_ && db.dialect() == sql::Dialect::sqlite)
      check_room(db, database.location(), documents_);
    begun_ = true;
    db.bulk(R"(INSERT INTO covey_staged SELECT * FROM {rows} WHERE true
               ON CONFLICT (id) DO UPDATE SET written = excluded.written)",
            marks, {});
  });
  for (const sql::Table& parts : tables::cut_documents(documents_)) {
    write([&](sql::Connection& db) {
      db.bulk("INSERT INTO covey_documents SELECT * FROM {rows} WHERE true ON CONFLICT DO NOTHING",
              parts, {});
    });
  }
  written_ = true;
}

bool StagedDocuments::settle(sql::Connection& db, const Plan& plan) {
  written_ = remove_marks(db, "id" + db.among("$1"), ids_).size() == ids_.size();
  std::vector<DocumentId> unused;
  std::ranges::set_difference(ids_, ids_of(plan.added), std::back_inserter(unused));
  tables::erase_documents(db, unused);
  return written_;
}

void StagedDocuments::sweep(sql::Connection& db) {
  tables::erase_documents(db, remove_marks(db, "written < $1", wall_time() - staged_lifetime_ms));
}

}  // namespace covey::store
