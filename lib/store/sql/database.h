#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "store/sql/connection.h"

namespace covey::store::sql {

/// A set of tables with a version of its own.
struct Schema {
  std::string name;
  /// Each takes the tables from one version to the next, so their number is the latest version.
  /// `{id}`, `{text}`, `{blob}` and `{clustered}` stand for each dialect's words.
  std::vector<std::string> upgrades;
};

/// Lends each calling thread a connection, so that no call waits for another. Thread-safe.
class Database {
 public:
  using Work = std::function<void(Connection&)>;

  /// Checks the URL, and connects only when there is work.
  explicit Database(ConnectOptions options);

  Dialect dialect() const { return dialect_; }
  const std::string& location() const { return location_; }

  void read(const Work& work);
  /// Runs `work` in a transaction, which an exception rolls back. It runs again if `Contended`.
  void write(const Work& work);
  /// Creates or upgrades the tables. Throws `ConfigError` if they are of a newer version.
  void install(const Schema& schema);

 private:
  std::unique_ptr<Connection> borrow();
  std::unique_ptr<Connection> connect();
  void give_back(std::unique_ptr<Connection> connection);

  ConnectOptions options_;
  Dialect dialect_;
  std::string location_;
  std::mutex mutex_;
  std::optional<std::uint64_t> inode_;  ///< Of the SQLite file that was opened first.
  std::vector<std::unique_ptr<Connection>> idle_;
};

}  // namespace covey::store::sql
