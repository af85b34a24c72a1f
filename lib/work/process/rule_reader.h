#pragma once

#include <string_view>

#include "config/settings.h"
#include "process/definition.h"
#include "store/limits.h"

// Reads the keys about processes and steps that the whole cluster obeys.
namespace covey::process {

inline constexpr std::int64_t most_in_limit = 1'000'000'000;

/// Reads a rate such as `10/s`, `600/min` or `5/30m`. Throws `ConfigError` with the cause.
store::Rate parse_rate(std::string_view text);

/// Reads `limit.*`, the steps' `concurrency`, `rate` and `limit`, and retention and archives, into
/// the catalog. Call it once that has its processes. Faults are recorded in `keys`.
void read_rules(config::Settings& keys, Catalog& catalog);
/// Whether this `process.` key is one that also holds for a process that the node does not define.
bool is_keeping_key(const std::string& key);

}  // namespace covey::process
