#pragma once

#include <sql.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "covey/clock.h"

namespace covey::store::odbc {

/// Cancels a connection's statement once it has run for too long. ODBC's own timeout counts whole
/// seconds, and not every driver has it.
class Canceller {
 public:
  /// The statement is watched while this exists.
  class Watch {
   public:
    Watch(Canceller& canceller, SQLHSTMT statement);
    ~Watch();
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;

   private:
    Canceller& canceller_;
  };

  explicit Canceller(Duration timeout) : timeout_(timeout) {}

  /// Whether any statement was cancelled. A late cancel may hit the next one, so the connection
  /// must then be closed.
  bool has_cancelled();

 private:
  void run(const std::stop_token& stop);

  const Duration timeout_;
  std::mutex mutex_;
  std::condition_variable_any watching_;
  SQLHSTMT statement_ = SQL_NULL_HANDLE;
  TimePoint deadline_;
  bool cancelled_ = false;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

}  // namespace covey::store::odbc
