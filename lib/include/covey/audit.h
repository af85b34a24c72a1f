#pragma once

#include <cstdint>
#include <string>

#include "covey/step.h"

namespace covey {

/// One change that somebody asked a node for. A plain value; its texts may hold any bytes.
struct AuditEntry {
  std::int64_t id = 0;  ///< Set by the store, and rising.
  WallTime time;        ///< Set by the store.
  std::string who;      ///< A token's name, or a local user.
  std::string node;     ///< The node that was asked.
  std::string action;
  std::string detail;
  std::string outcome;
};

}  // namespace covey
