#pragma once

#include "cluster/cluster.h"
#include "store/memory/cluster_memory.h"

namespace covey::cluster {

/// Carries the calls between the nodes' memory stores, on the distribution channel.
class StoreLink final : public store::PeerLink {
 public:
  /// Call it once, before the cluster connects. Until then this node is alone.
  void attach(Cluster& cluster, store::ClusterMemory& memory);

  std::vector<std::string> members() const override;
  std::string request(const std::string& node, const std::string& data) override;
  void notify(const std::string& node, const std::string& data) override;

 private:
  Cluster* cluster_ = nullptr;
};

}  // namespace covey::cluster
