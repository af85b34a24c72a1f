#include "agents/sql/connection_limit.h"

namespace covey::agents {

ConnectionLimit::Turn::Turn(ConnectionLimit& limit) : limit_(limit) {
  std::unique_lock lock(limit.mutex_);
  const std::uint64_t place = limit.arrived_++;
  limit.changed_.wait(lock, [&] { return limit.begun_ == place; });
  limit.changed_.wait_until(lock, limit.last_begun_ + limit.patience_,
                            [&] { return limit.in_use_ < limit.connections_; });
  ++limit.begun_;
  ++limit.in_use_;
  limit.last_begun_ = Clock::now();
  limit.changed_.notify_all();
}

ConnectionLimit::Turn::~Turn() {
  const std::lock_guard lock(limit_.mutex_);
  --limit_.in_use_;
  limit_.changed_.notify_all();
}

void ConnectionLimit::raise(int more) {
  const std::lock_guard lock(mutex_);
  connections_ += more;
  changed_.notify_all();
}

}  // namespace covey::agents
