#pragma once

#include <string>

#include "config/settings.h"
#include "stack/resolve.h"

// These decide which key, if any, encrypts a node's channels.
namespace covey::node {

enum class Sealing {
  by_key_file,
  by_store,
  declined,      ///< By `security.unsealed`.
  none_at_hand,  ///< There is no key, because memory stores cannot hold a shared one.
};

/// Reads the `security.*` keys, and takes the empty ones out of the stacks' `variables`. Faults are
/// recorded in `keys`.
Sealing read_sealing(config::Settings& keys, bool shared_store, config::Variables& variables);

/// Rejects `key` if the stack could send its traffic in clear beyond this host.
void refuse_exposure(config::Settings& keys, const std::string& key, const ResolvedStack& stack);

}  // namespace covey::node
