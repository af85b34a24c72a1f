#pragma once

#include <string>

#include "store/store.h"

// Copies of a SQLite store. Both functions throw `ConfigError` for another kind of store.
namespace covey::store {

/// Writes a whole, consistent copy of a store, which may be in use, to a file that must be new.
void back_up(const Options& store, const std::string& file);

/// Replaces all of a store with a backup, or creates it. Ids that it has given out stay used. A
/// damaged store is kept as `FILE.damaged-*`.
void restore(const std::string& file, const Options& store);

}  // namespace covey::store
