#include "store/sqlite/backup.h"

#include <fmt/core.h>

#include <filesystem>

#include "store/sql/restore_detector.h"
#include "store/sql/url.h"
#include "store/sqlite/sqlite_file.h"

#include <sys/stat.h>

namespace covey::store {
namespace {

std::string sqlite_file_of(const Options& store, std::string_view postgres_tool) {
  if (sql::dialect_of(store.url) == sql::Dialect::sqlite) return sql::sqlite_path(store.url);
  throw ConfigError(fmt::format("this is for SQLite; for PostgreSQL, use {}", postgres_tool));
}

/// Throws `ConfigError` unless the file holds a store that this release can open.
std::string identity_in(const std::string& path, Options options) {
  options.url = "sqlite:" + path;
  options.create = false;
  return Store(options).identity();
}

/// Removes a file, and those that SQLite and the store keep beside it, when it goes out of scope.
struct Scratch {
  ~Scratch() {
    std::error_code ignored;
    for (const char* suffix : sql::store_file_suffixes)
      std::filesystem::remove(path + suffix, ignored);
    std::filesystem::remove(path + "-journal", ignored);
  }

  std::string path;
};

/// Copies a database to a new file that only its owner can read, from the first byte on.
void copy_to_new_file(const std::string& from, const std::string& to, const std::string& shown) {
  if (::mknod(to.c_str(), S_IFREG | 0600, 0) != 0) {
    throw Error(fmt::format("cannot create {}: {}", shown, std::generic_category().message(errno)));
  }
  sql::copy_database(from, to);
}

void set_aside(const std::string& path) {
  const std::string aside = fmt::format("{}.damaged-{}", path, random_identity().substr(0, 8));
  for (const char* suffix : {"", "-wal", "-shm"}) {
    if (std::filesystem::exists(path + suffix))
      std::filesystem::rename(path + suffix, aside + suffix);
  }
}

}  // namespace

void back_up(const Options& store, const std::string& file) {
  const std::string source = sqlite_file_of(store, "pg_dump");
  identity_in(source, store);
  // SQLite would treat a write-ahead log left by an earlier database as part of the backup.
  for (const std::string& taken : {file, file + "-wal"}) {
    if (std::filesystem::exists(taken)) throw ConfigError(taken + " exists; name a new file");
  }
  // The copy has another name until it is complete, so a partial one never looks like a backup.
  const Scratch partial{fmt::format("{}.partial-{}", file, random_identity().substr(0, 8))};
  copy_to_new_file(source, partial.path, file);
  sql::drop_write_ahead_log(partial.path);
  std::filesystem::rename(partial.path, file);
}

void restore(const std::string& file, const Options& store) {
  const std::string target = sqlite_file_of(store, "pg_restore");
  if (!std::filesystem::is_regular_file(file)) throw ConfigError(file + " is not a file");
  std::error_code no_target;
  if (std::filesystem::equivalent(file, target, no_target)) {
    throw ConfigError(file + " is the store itself");
  }
  const Scratch staged{fmt::format("{}.restoring-{}", target, random_identity().substr(0, 8))};
  copy_to_new_file(file, staged.path, target);
  std::string identity;
  try {
    identity = identity_in(staged.path, store);
  } catch (const ConfigError&) {
    throw ConfigError(file + " holds no store that this release can open");
  }
  if (std::filesystem::exists(target) && sql::is_damaged(target)) set_aside(target);
  if (std::filesystem::exists(target) && std::filesystem::file_size(target) > 0) {
    if (identity_in(target, store) != identity) {
      throw ConfigError(fmt::format(
          "{} is a backup of another cluster; to replace {} all the same, move it away first", file,
          target));
    }
    InstanceId highest = 0;
    sql::Database({.url = "sqlite:" + target}).read([&](sql::Connection& db) {
      highest = db.integer("SELECT next_instance - 1 FROM covey_cluster").value_or(0);
    });
    sql::Database({.url = "sqlite:" + staged.path}).write([&](sql::Connection& db) {
      raise_instance_ids(db, highest);
      // A node that still runs sees its lease go back, however recent the backup is, and stops.
      db.run("UPDATE covey_leases SET renewals = -1");
    });
  }
  sql::prepare_store_file(target);
  sql::copy_database(staged.path, target);
}

}  // namespace covey::store
