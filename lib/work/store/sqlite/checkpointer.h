#pragma once

struct sqlite3;

namespace covey::store::sql {

/// Runs a connection's automatic checkpoints while it holds the database's write lock.
///
/// SQLite's own run beside other writers. Before version 3.51.3, one that begins just as another
/// connection restarts the log can mark frames of the new log as copied, and those commits are then
/// lost: the "WAL-reset bug" of sqlite.org/wal.html. Only a writer restarts the log, so the lock
/// rules that out. A FULL checkpoint would not, since it goes on without the lock if that is busy.
class Checkpointer {
 public:
  /// A checkpoint follows each commit that leaves at least `frames` in the log. This must outlive
  /// the connection's last commit.
  Checkpointer(sqlite3* connection, int frames);
  Checkpointer(const Checkpointer&) = delete;
  Checkpointer& operator=(const Checkpointer&) = delete;

 private:
  static int on_commit(void* self, sqlite3* connection, const char* schema, int frames);

  const int threshold_;
  int last_attempt_ = 0;  ///< The log's length at the last attempt that could not copy all of it.
};

}  // namespace covey::store::sql
