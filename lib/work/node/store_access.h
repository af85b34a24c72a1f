#pragma once

#include <fmt/core.h>

#include "covey/node.h"
#include "node/event_loop.h"
#include "store/store.h"

namespace covey::node {

/// Makes a call to the store for one of `Node`'s methods, and throws what those promise to.
template <typename Call>
auto using_store(Call call) {
  try {
    return call();
  } catch (const store::Unreachable& error) {
    throw Unavailable(fmt::format("the store is unreachable: {}", error.what()));
  } catch (const store::Rejected& error) {
    throw ConfigError(fmt::format("the store rejects this: {}", error.what()));
  }
}

/// Refuses what needs all nodes to see the same rows, unless they do.
inline void require_one_store(EventLoop& loop, std::string_view what) {
  if (loop.with_scheduler(std::mem_fn(&EventLoop::Scheduler::has_one_store))) return;
  throw ConfigError(
      fmt::format("with several nodes, {} need a shared store; store.url is memory", what));
}

inline store::Page store_page(const InstancePage& page) {
  constexpr std::size_t most_at_once = 10'000;
  if (page.limit == 0 || page.limit > most_at_once)
    throw ConfigError(fmt::format("a page holds 1 to {} items", most_at_once));
  return {page.after, page.limit, page.newest_first};
}

/// Users see an instance as waiting, whatever it waits for.
inline InstanceState shown_state(store::State state) {
  return static_cast<InstanceState>(std::max(state, store::State::waiting));
}

inline WallTime wall_time_of(store::WallTime time) {
  return WallTime(WallTime::duration(time));
}

}  // namespace covey::node
