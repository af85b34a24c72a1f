#pragma once

#include <deque>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "store/plan.h"
#include "store/sql/database.h"

// The store's tables, and how rows go into and out of them. No statement joins: with statistics
// that lag behind the tables, PostgreSQL may order a join so that it reads a whole table.
namespace covey::store::tables {

/// A document is cut into parts, under consecutive numbers that start at its id.
inline constexpr std::size_t part_bytes = std::size_t{1} << 20;
inline constexpr std::int64_t max_parts = 1024;
inline constexpr const char* part_columns = "id, total_bytes, data";
static_assert(max_document_bytes <= part_bytes * max_parts);

/// `rest` follows `FROM covey_instances`.
std::vector<Instance> select_instances(sql::Connection& db, const std::string& rest,
                                       std::span<const sql::Value> values, bool outdated = false);
/// The rows that the plan adds to `covey_history`.
sql::Table history_rows(const Plan& plan);
/// Writes all of the plan but its new documents.
void write_plan(sql::Connection& db, const Plan& plan);
/// Erases the instances, and their history with its documents. Their own documents and their terms
/// are left to the caller.
void erase_instances(sql::Connection& db, const std::vector<InstanceId>& ids);
/// Erases each row of `table` whose key is in `keys`, which has the names of the key's columns.
void erase_rows(sql::Connection& db, const std::string& table, const sql::Table& keys);
/// By `key` of the table: the lowest values of `column`, as many as `counts` asks for.
std::map<std::string, std::deque<std::int64_t>> lowest_of_keys(
    sql::Connection& db, const std::string& table, const std::string& column,
    const std::map<std::string, std::int64_t>& counts);
inline constexpr const char* term_columns = "name, value, instance";

/// Cuts documents into tables of parts, each small enough for one short transaction.
std::vector<sql::Table> cut_documents(const std::vector<Document>& documents);
void write_parts(sql::Connection& db, const sql::Table& parts);
std::vector<std::optional<Bytes>> read_documents(sql::Connection& db,
                                                 std::span<const DocumentId> ids);
void erase_documents(sql::Connection& db, const std::vector<DocumentId>& ids);

/// Finds what the store knows of the keys of a transaction's submissions.
class KeyUses {
 public:
  KeyUses(sql::Connection& db, const std::vector<Submission>& submissions);

  KeyUse of(const Submission& submission) const;
  /// The instances that a submission repeats.
  std::vector<InstanceId> repeated() const;
  /// Reads the final state of the repeated instances that have been purged. Call it once their
  /// rows are locked.
  void read_endings(sql::Connection& db);

 private:
  std::map<std::tuple<std::string, std::string, std::string>, KeyUse> uses_;
};
void write_keys(sql::Connection& db, const std::vector<Plan::Key>& keys);

/// Returns the held leases in order of name. Set `outdated` for tables of the previous release,
/// which lack some of the columns.
std::vector<Lease> read_leases(sql::Connection& db, bool outdated);
/// Returns the lease. If it does not exist, the result is a free lease with the token zero.
Lease read_lease(sql::Connection& db, const std::string& name, std::string_view lock = "");
/// Reads a lease and keeps it from changing hands, but not from being renewed, until the
/// transaction ends.
inline Lease pin_lease(sql::Connection& db, const std::string& name) {
  return read_lease(db, name, "FOR KEY SHARE");
}

}  // namespace covey::store::tables
