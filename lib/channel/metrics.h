#pragma once

#include <string>

#include "stack/inspection.h"

namespace covey {

/// In Prometheus' text format.
std::string write_metrics(const Inspection& inspection, const std::string& cluster,
                          const Member& self);

}  // namespace covey
