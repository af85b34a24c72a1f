#include "store/sqlite/checkpointer.h"

#include <sqlite3.h>

#include <chrono>
#include <memory>
#include <thread>

namespace covey::store::sql {
namespace {

constexpr std::chrono::microseconds lock_pause(100);
/// The commit that led to the checkpoint waits meanwhile, so it gives up after about 50 ms.
constexpr int lock_tries = 300;

int wait_for_lock(void* /*unused*/, int tries) {
  if (tries >= lock_tries) return 0;
  std::this_thread::sleep_for(lock_pause);
  return 1;
}

enum class Checkpoint { complete, incomplete, lock_busy };

/// A connection cannot run a checkpoint within a transaction, so a second one takes the lock.
Checkpoint checkpoint_under_lock(sqlite3* connection, const char* schema) {
  // Another file under the same name must not be opened with this one's log.
  int moved = 0;
  sqlite3_file_control(connection, schema, SQLITE_FCNTL_HAS_MOVED, &moved);
  if (moved != 0) return Checkpoint::incomplete;
  sqlite3* opened = nullptr;
  const int code = sqlite3_open_v2(sqlite3_db_filename(connection, schema), &opened,
                                   SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  const std::unique_ptr<sqlite3, int (*)(sqlite3*)> writer(opened, sqlite3_close_v2);
  if (code != SQLITE_OK) return Checkpoint::incomplete;
  sqlite3_busy_handler(opened, wait_for_lock, nullptr);
  if (sqlite3_exec(opened, "BEGIN IMMEDIATE", nullptr, nullptr, nullptr) != SQLITE_OK)
    return Checkpoint::lock_busy;
  int frames = 0;
  int copied = -1;
  const bool ran = sqlite3_wal_checkpoint_v2(connection, schema, SQLITE_CHECKPOINT_PASSIVE, &frames,
                                             &copied) == SQLITE_OK;
  return ran && copied == frames ? Checkpoint::complete : Checkpoint::incomplete;
}

}  // namespace

Checkpointer::Checkpointer(sqlite3* connection, int frames) : threshold_(frames) {
  sqlite3_wal_hook(connection, &Checkpointer::on_commit, this);
}

int Checkpointer::on_commit(void* self, sqlite3* connection, const char* schema, int frames) {
  auto& checkpointer = *static_cast<Checkpointer*>(self);
  int& last = checkpointer.last_attempt_;
  if (frames < last) last = 0;
  // A long read, such as a backup, keeps checkpoints incomplete. Commits must not pay for one each.
  if (frames < checkpointer.threshold_ || frames < last + checkpointer.threshold_ / 10)
    return SQLITE_OK;
  last = checkpoint_under_lock(connection, schema) == Checkpoint::incomplete ? frames : 0;
  return SQLITE_OK;  // The commit stands, whatever became of the checkpoint.
}

}  // namespace covey::store::sql
