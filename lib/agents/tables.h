#pragma once

#include <memory>
#include <span>
#include <string>

#include "agents/context.h"
#include "agents/ledger.h"
#include "store/sql/database.h"
#include "store/store.h"

// The agents' tables in a shared store.
namespace covey::agents {

namespace sql = store::sql;

/// One node's access to them. Thread-safe.
struct Tables {
  /// Creates them if need be.
  Tables(store::Store& shared, const store::Options& options, const std::string& node);

  /// A transaction that first checks that the store has not been restored.
  void write(const sql::Database::Work& work);

  store::Store& store;
  const sql::ConnectOptions connection;
  sql::Database database;
  const std::string holder;  ///< Stands for this run of this node, in leases and claims.
};

/// The node in a `Tables::holder`.
std::string node_of(std::string_view holder);
inline std::string lock_name(const std::string& agent) {
  return "agent/" + agent;
}
/// Positive.
std::int64_t random_id();

/// Keeps the lock from changing hands until the transaction ends, or throws `store::Fenced`.
void pin_lock(sql::Connection& db, const std::string& agent, std::int64_t token);
/// Each replaces any older letter with its key.
void write_letters(sql::Connection& db, const std::string& agent, std::span<const DeadLetter> dead);

/// All that the store's queue holds for the agent, in order.
std::vector<Job> queued_jobs(Tables& tables, const std::string& agent);

std::unique_ptr<Ledger> make_sql_ledger(Context& context, Tables& tables);

}  // namespace covey::agents
