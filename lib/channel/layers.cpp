#include "channel/layers.h"

#include <mutex>

#include "consensus/raft.h"
#include "covey/error.h"
#include "discovery/layers.h"
#include "protocols/layers.h"
#include "protocols/order/sequencer.h"
#include "protocols/state/state_transfer.h"
#include "transports/layers.h"

namespace covey {
namespace {

struct KnownLayers {
  KnownLayers() {
    for (auto& family : {transport_layers(), protocol_layers(), discovery_layers()}) {
      for (const LayerType& type : family) registry.add(type);
    }
    registry.add(sequencer_layer());
    registry.add(state_transfer_layer());
    registry.add(raft::raft_layer());
  }

  std::mutex mutex;
  Registry registry;
};

KnownLayers& known_layers() {
  static auto* layers = new KnownLayers;  // Never destroyed: a global may open a channel at exit.
  return *layers;
}

}  // namespace

Registry builtin_registry() {
  const std::lock_guard lock(known_layers().mutex);
  return known_layers().registry;
}

void register_layer(LayerType type) {
  if (type.name.empty() || !type.create) {
    throw ConfigError("a layer needs a name and a create function");
  }
  const std::lock_guard lock(known_layers().mutex);
  known_layers().registry.add(std::move(type));
}

}  // namespace covey
