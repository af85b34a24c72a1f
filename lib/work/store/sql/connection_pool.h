#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "store/sql/connection.h"

namespace covey::store::sql {

/// The connections to one database. Thread-safe.
class ConnectionPool {
 public:
  using Connect = std::function<std::unique_ptr<Connection>()>;

  /// A connection, which goes back to its pool when this is destroyed.
  class Loan {
   public:
    explicit Loan(ConnectionPool& pool);
    ~Loan();
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;

    Connection& operator*() const { return *connection_; }
    /// Closes the connection, and the idle ones too. Their server has most likely gone as well, and
    /// each would take a whole timeout to show it.
    void close_all();

   private:
    ConnectionPool& pool_;
    std::unique_ptr<Connection> connection_;
  };

  /// With `size` connections on loan, a `Loan` waits up to `timeout`, and then throws
  /// `Unreachable`.
  ConnectionPool(std::string location, std::size_t size, Duration timeout, Connect connect);
  ~ConnectionPool();
  ConnectionPool(const ConnectionPool&) = delete;
  ConnectionPool& operator=(const ConnectionPool&) = delete;

  /// Closes the PostgreSQL connections of all pools that have not been used for some seconds. Call
  /// it about once a second: each holds a place on the server, or in a pooler's session pool.
  static void close_idle();

 private:
  struct Idle {
    std::unique_ptr<Connection> connection;
    TimePoint since;
  };

  /// Counts a loan, and returns an idle connection if there is one.
  std::unique_ptr<Connection> take();
  void give_back(std::unique_ptr<Connection> connection);

  const std::string location_;
  const std::size_t size_;
  const Duration timeout_;
  const Connect connect_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::size_t on_loan_ = 0;
  std::vector<Idle> idle_;  ///< The last is lent first, so that spare connections grow old.
};

}  // namespace covey::store::sql
