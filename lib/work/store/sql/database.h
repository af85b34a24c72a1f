#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "store/sql/connection_pool.h"

namespace covey::store::sql {

/// A set of tables with a version of its own.
struct Schema {
  std::string name;
  /// Each takes the tables from one version to the next, so their number is the latest version.
  /// `{id}`, `{serial}`, `{text}`, `{blob}` and `{clustered}` stand for each dialect's words.
  std::vector<std::string> upgrades;
  /// If set, these run around the upgrades in their transaction, with the version that was found.
  std::function<void(Connection&, std::int64_t version)> before;
  std::function<void(Connection&, std::int64_t version)> after;

  std::int64_t latest() const { return std::ssize(upgrades); }
};

/// Runs each call on a connection of its own. Thread-safe.
class Database {
 public:
  using Work = std::function<void(Connection&)>;

  /// Checks the URL, and connects only when there is work.
  explicit Database(ConnectOptions options);

  Dialect dialect() const { return dialect_; }
  Duration timeout() const { return options_.timeout; }
  const std::string& location() const { return location_; }

  void read(const Work& work);
  /// Runs `work` in a transaction, which an exception rolls back. It runs again if `Contended`.
  void write(const Work& work);
  /// Returns the version of the tables, or zero if there are none. Throws `ConfigError` if they are
  /// newer than `schema`, or if there are none and the options say not to create any.
  std::int64_t version(const Schema& schema);
  /// Creates or upgrades the tables. Throws as `version` does.
  void install(const Schema& schema);

 private:
  std::int64_t checked_version(Connection& db, const Schema& schema) const;
  void check_files();
  bool overwritten();
  std::unique_ptr<Connection> connect();

  ConnectOptions options_;
  Dialect dialect_;
  std::string location_;
  std::mutex mutex_;
  // These describe the SQLite file that was opened first, and its write-ahead log.
  std::optional<std::uint64_t> inode_;
  std::optional<std::uint64_t> log_inode_;
  std::uintmax_t file_size_ = 0;
  std::int64_t schema_version_ = 0;  ///< The schema's version when the file last changed its size.
  bool overwritten_ = false;
  /// Stays open, since SQLite removes the log when the last connection closes.
  std::unique_ptr<Connection> log_keeper_;
  ConnectionPool pool_;
};

/// Tells the SQLite or PostgreSQL database that `db` has reached through `url` from others. The
/// answer is the same by any URL, through a pooler, after a restart and on a promoted standby.
std::string database_identity(Connection& db, const std::string& url);

}  // namespace covey::store::sql
