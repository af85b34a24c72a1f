#include "agents/ledger.h"

namespace covey::agents {

Answer Ledger::ask(const Order& order) {
  const std::lock_guard lock(order_);
  Answer answer = carry_out(order);
  remember(answer.state);
  return answer;
}

State Ledger::cached() const {
  const std::lock_guard lock(cache_mutex_);
  return cached_;
}

void Ledger::remember(const State& state) {
  const std::lock_guard lock(cache_mutex_);
  cached_ = state;
}

}  // namespace covey::agents
