#pragma once

#include <map>
#include <memory>
#include <string>

#include "agents/sql/claims.h"
#include "agents/sql/connection_limit.h"
#include "store/sql/database.h"

namespace covey::agents {

/// What one node's agents share of one jobs' database, so that they need few connections to it.
class JobsDatabase {
 public:
  explicit JobsDatabase(std::string url) : claims_(std::move(url)) {}

  Claims& claims() { return claims_; }
  /// Every use of a connection takes a turn here. There are two at first, and each agent adds one
  /// for each of its threads beyond the first.
  ConnectionLimit& limit() { return limit_; }
  /// Returns connections with these options. On PostgreSQL, callers with the same timeout share
  /// them. Unlike the objects that it returns, this is not thread-safe.
  std::shared_ptr<store::sql::Database> connections(const store::sql::ConnectOptions& options);

 private:
  Claims claims_;
  ConnectionLimit limit_{2, std::chrono::milliseconds(500)};
  std::map<Duration, std::shared_ptr<store::sql::Database>> by_timeout_;
};

}  // namespace covey::agents
