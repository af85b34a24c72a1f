#pragma once

#include <fmt/core.h>

#include "covey/node.h"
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

inline WallTime wall_time_of(store::WallTime time) {
  return WallTime(WallTime::duration(time));
}

}  // namespace covey::node
