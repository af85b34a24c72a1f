#include "agents/sql/jobs_database.h"

namespace covey::agents {

std::shared_ptr<store::sql::Database> JobsDatabase::connections(
    const store::sql::ConnectOptions& options) {
  auto database = std::make_shared<store::sql::Database>(options);
  if (database->dialect() != store::sql::Dialect::postgres) return database;
  return by_timeout_.try_emplace(options.timeout, std::move(database)).first->second;
}

}  // namespace covey::agents
