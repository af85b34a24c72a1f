#pragma once

#include <string>
#include <vector>

#include "agents/settings.h"
#include "cluster/cluster.h"
#include "config/settings.h"
#include "covey/node.h"
#include "node/admin_options.h"
#include "node/token.h"
#include "process/definition.h"
#include "runtime/plugins.h"
#include "scheduler/intake/settings.h"
#include "scheduler/settings.h"
#include "stack/note.h"
#include "store/store.h"
#include "throttling/settings.h"

namespace covey::node {

/// Holds all of a node's settings, as read from its keys.
struct Configuration {
  int base_port = 0;
  cluster::Options cluster;      ///< Without the store's identity.
  bool sealed_by_store = false;  ///< If set, the store's key encrypts each channel that has no key.
  TokenSource token;
  AdminOptions admin;
  store::Options store;
  scheduler::Settings scheduler;
  process::Catalog catalog;
  throttling::Settings throttling;
  runtime::PluginSettings plugins;
  std::vector<std::string> local_plugins;  ///< The names of those loaded from `node.plugins`.
  std::vector<agents::AgentSettings> agents;
  intake::Settings sources;
  std::vector<Note> notes;
};

/// Reads every key of a node, and loads its plug-ins into `extensions`. Opens no socket or store.
/// Faults are recorded in `keys`, so the result is of use only once `keys.check()` has passed.
Configuration read_configuration(config::Settings& keys, Extensions& extensions,
                                 const LogSink& log = {});

/// Reads a running node's keys again, and loads no plug-in. Throws `ConfigError` if a key is wrong.
Configuration reread_configuration(config::Settings& keys, const Extensions& extensions);

/// Returns a sentence for each intake or schedule whose process this node does not define.
std::vector<std::string> undefined_processes(const Configuration& configuration);

store::Options read_store(config::Settings& keys);

/// Reads the scheduler's keys that may change while a node runs.
scheduler::Settings read_tuning(config::Settings& keys, const process::Catalog& catalog);

}  // namespace covey::node
