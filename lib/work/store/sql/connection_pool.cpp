#include "store/sql/connection_pool.h"

#include <fmt/core.h>

#include <set>
#include <utility>

namespace covey::store::sql {
namespace {

constexpr std::size_t max_idle_connections = 16;
constexpr Duration max_idle_time = std::chrono::seconds(2);

struct AllPools {
  std::mutex mutex;
  std::set<ConnectionPool*> pools;
};

/// This is never destroyed, since a pool may belong to an object with static lifetime.
AllPools& all_pools() {
  static auto& all = *new AllPools;
  return all;
}

}  // namespace

ConnectionPool::Loan::Loan(ConnectionPool& pool) : pool_(pool), connection_(pool.take()) {
  try {
    if (!connection_) connection_ = pool.connect_();
  } catch (...) {
    pool.give_back(nullptr);
    throw;
  }
}

ConnectionPool::Loan::~Loan() {
  if (connection_ && !connection_->reusable()) connection_.reset();
  pool_.give_back(std::move(connection_));
}

void ConnectionPool::Loan::close_all() {
  const bool has_server = connection_->dialect() != Dialect::sqlite;
  connection_.reset();
  // An ODBC driver may wait for its server as it disconnects, so that is done outside the lock.
  std::vector<Idle> closed;
  const std::lock_guard lock(pool_.mutex_);
  if (has_server) closed.swap(pool_.idle_);
}

ConnectionPool::ConnectionPool(std::string location, std::size_t size, Duration timeout,
                               Connect connect)
    : location_(std::move(location)), size_(size), timeout_(timeout), connect_(std::move(connect)) {
  const std::lock_guard lock(all_pools().mutex);
  all_pools().pools.insert(this);
}

ConnectionPool::~ConnectionPool() {
  const std::lock_guard lock(all_pools().mutex);
  all_pools().pools.erase(this);
}

void ConnectionPool::close_idle() {
  const TimePoint before = Clock::now() - max_idle_time;
  const std::lock_guard lock(all_pools().mutex);
  for (ConnectionPool* pool : all_pools().pools) {
    const std::lock_guard pool_lock(pool->mutex_);
    std::erase_if(pool->idle_, [&](const Idle& idle) {
      return idle.since < before && idle.connection->dialect() == Dialect::postgres;
    });
  }
}

std::unique_ptr<Connection> ConnectionPool::take() {
  std::vector<std::unique_ptr<Connection>> closed;  // Outlives the lock, as in `close_all`.
  std::unique_lock lock(mutex_);
  if (!returned_.wait_for(lock, timeout_, [&] { return on_loan_ < size_; }))
    throw Unreachable(fmt::format("{}: all {} connections are busy", location_, size_));
  ++on_loan_;
  while (!idle_.empty()) {
    auto connection = std::move(idle_.back().connection);
    idle_.pop_back();
    if (connection->reusable()) return connection;
    closed.push_back(std::move(connection));
  }
  return nullptr;
}

void ConnectionPool::give_back(std::unique_ptr<Connection> connection) {
  const std::lock_guard lock(mutex_);
  --on_loan_;
  if (connection && idle_.size() < max_idle_connections)
    idle_.push_back({std::move(connection), Clock::now()});
  returned_.notify_one();
}

}  // namespace covey::store::sql
