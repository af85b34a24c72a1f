#pragma once

#include <string>
#include <vector>

#include "config/settings.h"
#include "node/configuration.h"
#include "stack/resolve.h"

// `covey config check` uses these to find the faults that a node would meet only as it starts. None
// of them opens a socket or the store, or looks up a host. Each rejects in `keys` what it finds.
namespace covey::tool {

/// The stack of one of a node's two channels.
struct ChannelStack {
  ResolvedStack stack;
  /// The key that the stack was written in or derived from. Empty if it is the default stack.
  std::string key;

  /// The key to reject for a fault in this stack, given the key that a default stack takes it from.
  std::string key_or(const std::string& fallback) const { return key.empty() ? fallback : key; }
};

/// Finds addresses that no host could have, or that differ in their IP version.
void check_addresses(config::Settings& keys, const node::AdminOptions& admin,
                     const std::vector<ChannelStack>& channels);

/// Finds ports that two parts of the node would both need. The channels are given in the order in
/// which the node opens them.
void check_ports(config::Settings& keys, const node::AdminOptions& admin,
                 const std::vector<ChannelStack>& channels);

/// Finds what KUBE_PING or S3_PING lacks in order to ask its server.
void check_cloud_discovery(config::Settings& keys, const std::vector<ChannelStack>& channels);

/// Reads the token, key, certificate and site files, and looks for the folder of a SQLite store.
void check_files(config::Settings& keys, const node::Configuration& configuration,
                 const std::vector<ChannelStack>& channels);

}  // namespace covey::tool
