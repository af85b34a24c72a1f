#pragma once

#include <functional>
#include <string>

#include "covey/node.h"
#include "store/store.h"

// These helpers are shared by the benchmarks that run nodes.
namespace covey::tool {

/// Returns the options for a node in this process, whose channels use real sockets on loopback.
/// `run` names its cluster.
NodeOptions bench_node_options(const std::string& store, const std::string& run, int number);
/// Waits until the condition holds. Throws `Error` if that takes far too long.
void await_condition(const std::function<bool()>& condition);
/// Waits until the node sees that many active nodes.
void await_active_nodes(const Node& node, int size);

/// Makes temporary SQLite stores. They are in the working directory, because /tmp may be in memory,
/// where a sync would cost nothing.
class ScratchStores {
 public:
  ScratchStores();
  ~ScratchStores();
  ScratchStores(const ScratchStores&) = delete;
  ScratchStores& operator=(const ScratchStores&) = delete;

  std::string new_store();

 private:
  const std::string path_ = "covey-bench-" + store::random_identity().substr(0, 8);
  int stores_ = 0;
};

}  // namespace covey::tool
