#pragma once

#include <string>
#include <vector>

#include "cluster/cluster.h"
#include "config/settings.h"

namespace covey::node {

/// What decides whether a node's traffic is open to a network.
struct Exposure {
  struct Channel {
    bool guarded = false;  ///< By ENCRYPT, AUTH or TLS.
    bool remote_router = false;
  };
  Channel load;
  Channel distribution;
};

/// Fills in the two stacks and their variables. Opens no socket. Faults are recorded in `keys`.
Exposure read_channels(config::Settings& keys, int base_port, cluster::Options& options,
                       std::vector<std::string>& notes);

/// The warning for a connected node whose traffic leaves its host unprotected, or nothing.
std::string exposure_warning(const Exposure& exposure, const cluster::Cluster& cluster);

}  // namespace covey::node
