#pragma once

#include <string>

#include "config/settings.h"
#include "stack/resolve.h"

// Which key keeps a node's channels from the rest of the network.
namespace covey::node {

enum class Sealing {
  by_key_file,
  by_store,
  declined,      ///< By `security.unsealed`.
  none_at_hand,  ///< Each node's memory store is its own, and so can hold no common key.
};

/// Reads the `security.*` keys, and takes the empty ones out of the stacks' `variables`. Faults are
/// recorded in `keys`.
Sealing read_sealing(config::Settings& keys, bool shared_store, config::Variables& variables);

/// Rejects `key` if the stack could send its traffic in clear beyond this host.
void refuse_exposure(config::Settings& keys, const std::string& key, const ResolvedStack& stack);

}  // namespace covey::node
