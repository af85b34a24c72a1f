#pragma once

#include <vector>

#include "config/settings.h"
#include "covey/log.h"

namespace covey::node {

/// The keys of one kind, in the order applied. Unknown keys come last, so that hundreds of them
/// cannot hide one that is known to matter.
std::vector<config::KeyReport> keys_of_kind(const std::vector<config::KeyReport>& report,
                                            config::KeyKind kind);

/// Warns of each key that matters but is not carried over. `keys` have all been read.
void log_not_carried_over(const config::Settings& keys, const LogSink& log);

}  // namespace covey::node
