#include "store/sql/database.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <array>
#include <filesystem>

#include "store/sql/url.h"

namespace covey::store::sql {
namespace {

constexpr std::size_t max_idle_connections = 16;
constexpr int max_contended_tries = 8;

std::string in_dialect(std::string text, Dialect dialect) {
  constexpr std::array<std::array<std::string_view, 3>, 4> words{{
      {"{id}", "INTEGER PRIMARY KEY", "bigint PRIMARY KEY"},
      {"{text}", "TEXT NOT NULL", "text COLLATE \"C\" NOT NULL"},
      {"{blob}", "BLOB NOT NULL", "bytea NOT NULL"},
      {"{clustered}", "WITHOUT ROWID", ""},
  }};
  for (const auto& [mark, sqlite, postgres] : words) {
    for (auto at = text.find(mark); at != std::string::npos; at = text.find(mark, at)) {
      text.replace(at, mark.size(), dialect == Dialect::sqlite ? sqlite : postgres);
    }
  }
  return text;
}

std::int64_t installed_version(Connection& db, const std::string& name) {
  const bool exists = db.integer(db.dialect() == Dialect::sqlite
                                     ? "SELECT 1 FROM sqlite_master WHERE name = 'covey_schema'"
                                     : "SELECT 1 FROM pg_class WHERE relname = 'covey_schema'"
                                       " AND pg_table_is_visible(oid)")
                          .has_value();
  if (!exists) return 0;
  return db.integer("SELECT version FROM covey_schema WHERE name = $1", {name}).value_or(0);
}

std::optional<std::uint64_t> inode_of(const std::string& path) {
  struct stat file{};
  if (::stat(path.c_str(), &file) != 0) return std::nullopt;
  return file.st_ino;
}

}  // namespace

Database::Database(ConnectOptions options)
    : options_(std::move(options)),
      dialect_(dialect_of(options_.url)),
      location_(location_of(options_.url)) {
  // The working directory may change before the next connection is made.
  if (dialect_ == Dialect::sqlite) options_.url = "sqlite:" + location_;
}

void Database::read(const Work& work) {
  auto connection = borrow();
  try {
    work(*connection);
  } catch (const Unreachable&) {
    throw;
  } catch (...) {
    give_back(std::move(connection));
    throw;
  }
  give_back(std::move(connection));
}

void Database::write(const Work& work) {
  for (int tries = 1;; ++tries) {
    try {
      return read([&](Connection& db) {
        db.begin();
        try {
          work(db);
          db.script("COMMIT");
        } catch (const Unreachable&) {
          throw;  // Closing the connection rolls back.
        } catch (...) {
          if (!db.reusable()) db.script("ROLLBACK");
          throw;
        }
      });
    } catch (const Contended&) {
      if (tries == max_contended_tries) throw;
    }
  }
}

std::int64_t Database::checked_version(Connection& db, const Schema& schema) const {
  const std::int64_t version = installed_version(db, schema.name);
  if (version <= schema.latest()) return version;
  throw ConfigError(fmt::format(
      "{} was written by a newer Covey: its {} tables are of version {}, and this release "
      "knows up to {}; upgrade this node",
      location_, schema.name, version, schema.latest()));
}

std::int64_t Database::version(const Schema& schema) {
  std::int64_t version = 0;
  if (dialect_ == Dialect::sqlite && !options_.create) {
    // A file that was named by mistake keeps its journal mode, and gets no file beside it.
    ConnectOptions as_guest = options_;
    as_guest.foreign = true;
    version = checked_version(*connect_sqlite(as_guest), schema);
  } else {
    read([&](Connection& db) { version = checked_version(db, schema); });
  }
  if (version == 0 && !options_.create) throw ConfigError(location_ + " holds no Covey store");
  return version;
}

void Database::install(const Schema& schema) {
  const std::int64_t latest = schema.latest();
  if (version(schema) == latest) return;
  const auto upgrade = [&](Connection& db) {
    // Nodes that start together take turns. The number spells "covey".
    if (dialect_ == Dialect::postgres) db.run("SELECT pg_advisory_xact_lock(427071792505)");
    db.script(in_dialect(
        "CREATE TABLE IF NOT EXISTS covey_schema(name {text} PRIMARY KEY, version bigint NOT NULL)",
        dialect_));
    const std::int64_t found = checked_version(db, schema);
    if (found == latest) return;
    if (schema.before) schema.before(db, found);
    for (auto at = found; at < latest; ++at) db.script(in_dialect(schema.upgrades[at], dialect_));
    if (schema.after) schema.after(db, found);
    db.run("INSERT INTO covey_schema VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET version = $2",
           {schema.name, latest});
  };
  try {
    write(upgrade);
  } catch (const Refused& refusal) {
    throw Error(fmt::format("cannot create Covey's tables in {}: {}", location_, refusal.what()));
  }
}

/// Throws if the SQLite file has been deleted or replaced. SQLite itself would go on committing to
/// files that nobody can open again.
void Database::check_files() {
  if (!inode_) return;
  const auto inode = inode_of(location_);
  if (!inode) throw Unreachable(location_ + " has been deleted or moved while in use");
  if (inode != inode_ && inode_of(location_ + "-wal") == log_inode_) {
    // The write-ahead log is the old file's. SQLite would apply it to the new one and corrupt it.
    std::error_code raced;
    for (const char* suffix : {"-wal", "-shm"}) {
      std::filesystem::rename(location_ + suffix, location_ + ".replaced" + suffix, raced);
    }
  }
  if (inode != inode_ || inode_of(location_ + "-wal") != log_inode_ || overwritten()) {
    throw Restored(location_ + " has been restored from a backup or replaced while in use");
  }
}

/// Returns whether another file has been copied over this one. Such a copy keeps the inode, so it
/// is detected by the file getting shorter. The only other cause of that is VACUUM, which also
/// raises the schema's version.
bool Database::overwritten() {
  std::error_code gone;
  const std::uintmax_t size = std::filesystem::file_size(location_, gone);
  if (overwritten_ || gone || size == file_size_) return overwritten_;
  const std::int64_t version = log_keeper_->integer("PRAGMA schema_version").value_or(0);
  overwritten_ = size < file_size_ && version <= schema_version_;
  schema_version_ = version;
  file_size_ = size;
  return overwritten_;
}

std::unique_ptr<Connection> Database::borrow() {
  {
    const std::lock_guard lock(mutex_);
    check_files();
    while (!idle_.empty()) {
      auto connection = std::move(idle_.back());
      idle_.pop_back();
      if (connection->reusable()) return connection;
    }
  }
  return connect();
}

std::unique_ptr<Connection> Database::connect() {
  if (dialect_ == Dialect::postgres) return connect_postgres(options_);
  auto connection = connect_sqlite(options_);
  const std::lock_guard lock(mutex_);
  if (!inode_ && !options_.foreign) {
    log_keeper_ = connect_sqlite(options_);
    log_keeper_->script("SELECT count(*) FROM sqlite_master");  // The first read opens the log.
    inode_ = inode_of(location_);
    log_inode_ = inode_of(location_ + "-wal");
  }
  return connection;
}

void Database::give_back(std::unique_ptr<Connection> connection) {
  if (!connection->reusable()) return;
  const std::lock_guard lock(mutex_);
  if (idle_.size() < max_idle_connections) idle_.push_back(std::move(connection));
}

}  // namespace covey::store::sql
