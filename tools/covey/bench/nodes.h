#pragma once

#include <functional>
#include <string>

#include "covey/node.h"
#include "store/store.h"

// What the benchmarks of nodes share.
namespace covey::tool {

/// For a node in this process, whose channels use real sockets on loopback. `run` names its
/// cluster.
NodeOptions bench_node_options(const std::string& store, const std::string& run, int number);
/// Throws `Error` if it takes far too long.
void await_bench(const std::function<bool()>& condition);
/// Until it sees that many active nodes.
void await_bench_cluster(const Node& node, int size);

/// SQLite files in the working directory rather than in /tmp, which may be memory and never sync.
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
