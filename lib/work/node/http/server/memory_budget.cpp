#include "http/server/memory_budget.h"

namespace covey::http {

MemoryBudget::Reservation MemoryBudget::reserve(std::size_t bytes) {
  if (bytes <= free_bytes) return {Reservation(), this};
  Share& share = bytes <= small_bytes ? small_ : large_;
  std::size_t used = share.used;
  do {
    // One that is larger than the whole share gets it alone, or it could never be served.
    if (used != 0 && used + bytes > share.limit) return nullptr;
  } while (!share.used.compare_exchange_weak(used, used + bytes));
  return {&share, [this, bytes](Share* held) {
            held->used -= bytes;
            active_ = true;
          }};
}

}  // namespace covey::http
