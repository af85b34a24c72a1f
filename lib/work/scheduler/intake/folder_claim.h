#pragma once

#include <string>

#include "scheduler/intake/files.h"

namespace covey::intake {

/// What an intake knows of the store into which it takes files.
struct StoreIdentities {
  std::string store;     ///< Secret, and the same in a copy of the store.
  std::string database;  ///< Differs in a copy.
};

/// Makes a watched folder this store's if it is nobody's yet. Throws `Error` if it is another's,
/// so that a staging copy cannot take production's files, even while production is down.
void claim_folder(Files& files, const Path& folder, const StoreIdentities& identities);

}  // namespace covey::intake
