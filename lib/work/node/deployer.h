#pragma once

#include "covey/node.h"
#include "node/stored_versions.h"

namespace covey::node {

/// Carries out `Node::deploy`, `undeploy` and `override_process`. Thread-safe.
class Deployer {
 public:
  Deployer(std::string node, EventLoop& loop, store::Store& store, StoredVersions& versions)
      : node_(std::move(node)), loop_(loop), store_(store), versions_(versions) {}

  Deployed deploy(const Deployment& deployment);
  bool undeploy(const std::string& process);
  ProcessOverride process_override(const std::string& process);
  void override_process(const std::string& process, const ProcessOverride& values);

 private:
  process::ProcessDefinition settings_for(const Deployment& deployment);
  /// Stores what `edit` makes of the process's override, and waits for this node to follow.
  void edit_override(const std::string& process, const std::function<void(ProcessOverride&)>& edit);
  /// Has this node learn of the change at once, so that its caller can rely on it.
  std::int64_t learn(const std::string& process, store::VersionId id);

  const std::string node_;
  EventLoop& loop_;
  store::Store& store_;
  StoredVersions& versions_;
};

}  // namespace covey::node
