#include "http/server/handler_pools.h"

#include <asio/post.hpp>

namespace covey::http {

HandlerPools::HandlerPools(std::size_t connections)
    : probes_(2, connections),
      reads_(16, connections / 4),
      submissions_(48, connections / 2),
      changes_(8, connections / 8) {}

HandlerPools::Pool& HandlerPools::pool_for(const Route& route) {
  if (route.is_public) return probes_;
  if (route.method == "GET") return reads_;
  return route.least_role() == Role::submitter ? submissions_ : changes_;
}

void HandlerPools::post(const Route& route, std::function<void()> task) {
  Pool& pool = pool_for(route);
  if (pool.tasks >= pool.most) throw Refusal(503, "too many requests of this kind are under way");
  ++pool.tasks;
  const std::shared_ptr<Pool> counted(&pool, [](Pool* own) { --own->tasks; });
  asio::post(pool.threads, [counted, task = std::move(task)] { task(); });
}

}  // namespace covey::http
