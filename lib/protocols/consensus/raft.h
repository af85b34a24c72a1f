#pragma once

#include <functional>
#include <memory>
#include <string>

#include "covey/protocol.h"
#include "covey/state_machine.h"

namespace covey::raft {

class Claims;
class Node;
class Storage;

// What stands above the stack reaches the layer by these two, each as the `value` of a `Signal`.

/// Down, before `Connect`, or not at all.
struct Setup {
  std::shared_ptr<StateMachine> machine;
  /// Hears, in place of the log, of what an operator must see to. It runs on the loop.
  std::function<void(const std::string& text)> report;
};

/// The layer's parts. They live as long as the layer.
struct Parts {
  Claims& claims;
  /// Null at a client, and once the replica has failed.
  const Node* node;
  const Storage* storage;
};

/// Down: runs the action as the layer.
struct Call {
  std::function<void(const Parts&)> action;
};

LayerType raft_layer();

}  // namespace covey::raft
