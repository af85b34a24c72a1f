#include <doctest/doctest.h>
#include <sqlite3.h>

#include <filesystem>
#include <functional>

#include "store/sql/connection.h"
#include "store/sql/url.h"
#include "support/databases/databases.h"

namespace covey::store::sql {
namespace {

/// While it exists, SQLite opens files through a VFS that reports the start of each checkpoint.
class CheckpointWatch {
 public:
  explicit CheckpointWatch(std::function<void()> listener) : listener_(std::move(listener)) {
    active = this;
    vfs_.zName = "watch";
    vfs_.xOpen = open;
    sqlite3_vfs_register(&vfs_, 1);
  }
  ~CheckpointWatch() {
    sqlite3_vfs_unregister(&vfs_);
    sqlite3_vfs_register(real_, 1);
  }
  CheckpointWatch(const CheckpointWatch&) = delete;
  CheckpointWatch& operator=(const CheckpointWatch&) = delete;

 private:
  static int open(sqlite3_vfs* /*vfs*/, const char* name, sqlite3_file* file, int flags, int* out) {
    const int code = active->real_->xOpen(active->real_, name, file, flags, out);
    if (code != SQLITE_OK || (flags & SQLITE_OPEN_MAIN_DB) == 0) return code;
    active->real_methods_ = file->pMethods;
    active->methods_ = *file->pMethods;
    active->methods_.xShmLock = lock;
    file->pMethods = &active->methods_;
    return code;
  }

  static int lock(sqlite3_file* file, int offset, int count, int flags) {
    constexpr int checkpoint_lock = 1;  // Its place among the locks of SQLite's WAL index.
    if (offset == checkpoint_lock && count == 1 &&
        flags == (SQLITE_SHM_LOCK | SQLITE_SHM_EXCLUSIVE))
      active->listener_();
    return active->real_methods_->xShmLock(file, offset, count, flags);
  }

  static inline CheckpointWatch* active = nullptr;
  const std::function<void()> listener_;
  sqlite3_vfs* const real_ = sqlite3_vfs_find(nullptr);
  sqlite3_vfs vfs_ = *real_;
  const sqlite3_io_methods* real_methods_ = nullptr;
  sqlite3_io_methods methods_{};
};

TEST_CASE("no other connection can write, and so restart the log, while a checkpoint runs") {
  ConnectOptions options{.url = test::fresh_store("sqlite")};
  SUBCASE("in a store") options.foreign = false;
  SUBCASE("in a jobs' database") options.foreign = true;
  const auto rival = connect_sqlite({.url = options.url, .timeout = {}});
  rival->script("CREATE TABLE pages(data)");
  int checkpoints = 0;
  const CheckpointWatch watch([&] {
    ++checkpoints;
    CHECK_THROWS_AS(rival->script("BEGIN IMMEDIATE; COMMIT"), Unreachable);
  });
  const auto writer = connect_sqlite(options);
  for (int megabytes = 0; megabytes < 60; megabytes += 2)
    writer->script("INSERT INTO pages VALUES (zeroblob(2000000))");
  CHECK(checkpoints >= 3);
  CHECK(std::filesystem::file_size(sqlite_path(options.url) + "-wal") < 25'000'000);
}

}  // namespace
}  // namespace covey::store::sql
