#include "store/odbc/canceller.h"

namespace covey::store::odbc {

Canceller::Watch::Watch(Canceller& canceller, SQLHSTMT statement) : canceller_(canceller) {
  const std::lock_guard lock(canceller_.mutex_);
  canceller_.statement_ = statement;
  canceller_.deadline_ = Clock::now() + canceller_.timeout_;
}

Canceller::Watch::~Watch() {
  const std::lock_guard lock(canceller_.mutex_);
  canceller_.statement_ = SQL_NULL_HANDLE;
}

bool Canceller::has_cancelled() {
  const std::lock_guard lock(mutex_);
  return cancelled_;
}

// No new deadline is nearer than one timeout, so a statement that starts need not wake the thread.
void Canceller::run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    if (statement_ != SQL_NULL_HANDLE && Clock::now() >= deadline_) {
      cancelled_ = true;
      SQLCancel(statement_);
      // A cancel that comes between two calls on the statement does nothing.
      deadline_ = Clock::now() + std::chrono::seconds(1);
    }
    const TimePoint until = statement_ != SQL_NULL_HANDLE ? deadline_ : Clock::now() + timeout_;
    watching_.wait_until(lock, stop, until, [] { return false; });
  }
}

}  // namespace covey::store::odbc
