#include "http/server/memory_budget.h"

#include <utility>

namespace covey::http {

void MemoryBudget::Held::shrink_to(std::size_t bytes) {
  if (bytes >= amount_) return;
  count_ -= std::exchange(amount_, bytes) - bytes;
  budget_.active_ = true;
}

MemoryBudget::Reservation MemoryBudget::reserve(std::size_t bytes) {
  if (bytes <= free_bytes) return std::make_unique<Held>(*this, shares_[0].used, 0);
  return take(shares_[bytes <= small_bytes ? 0 : bytes <= medium_bytes ? 1 : 2], bytes);
}

MemoryBudget::Reservation MemoryBudget::exempt(Need need) {
  return take(exemptions_[static_cast<std::size_t>(need)], 1);
}

MemoryBudget::Reservation MemoryBudget::take(Share& share, std::size_t amount) {
  std::size_t used = share.used;
  do {
    // One that is larger than the whole share gets it alone, or it could never be served.
    if (used != 0 && used + amount > share.limit) return nullptr;
  } while (!share.used.compare_exchange_weak(used, used + amount));
  try {
    return std::make_unique<Held>(*this, share.used, amount);
  } catch (const std::bad_alloc&) {
    share.used -= amount;
    throw;
  }
}

}  // namespace covey::http
