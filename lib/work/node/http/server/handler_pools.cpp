#include "http/server/handler_pools.h"

#include <algorithm>
#include <asio/post.hpp>

namespace covey::http {

HandlerPools::HandlerPools(std::size_t connections)
    : probes_(2, connections),
      storeless_reads_(4, connections / 4),
      scrapes_(4, std::max<std::size_t>(connections / 32, 2)),
      reads_(16, connections / 4),
      submissions_(48, connections / 2),
      changes_(8, connections / 8),
      steering_(4, std::max<std::size_t>(connections / 16, 2)) {}

HandlerPools::Pool& HandlerPools::pool_for(const Route& route) {
  if (route.is_public) return probes_;
  if (route.is_submission()) return submissions_;
  if (route.method != "GET") return route.audit == Audit::deferrable ? steering_ : changes_;
  if (route.store_use == StoreUse::always) return reads_;
  return route.store_use == StoreUse::never ? storeless_reads_ : scrapes_;
}

void HandlerPools::post(const Route& route, std::function<void()> task) {
  Pool& pool = pool_for(route);
  if (pool.tasks >= pool.most) throw Overloaded("too many requests of this kind are under way");
  ++pool.tasks;
  const std::shared_ptr<Pool> counted(&pool, [](Pool* own) { --own->tasks; });
  asio::post(pool.threads, [counted, task = std::move(task)] { task(); });
}

}  // namespace covey::http
