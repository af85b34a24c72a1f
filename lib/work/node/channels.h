#pragma once

#include <string>
#include <vector>

#include "cluster/cluster.h"
#include "config/settings.h"
#include "stack/note.h"

namespace covey::node {

/// Fills in the two stacks and their variables, and returns whether the store's key is to encrypt
/// them. Opens no socket. Errors are recorded in `keys`.
bool read_channels(config::Settings& keys, int base_port, cluster::Options& options,
                   std::vector<Note>& notes);

}  // namespace covey::node
