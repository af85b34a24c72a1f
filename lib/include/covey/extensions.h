#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "covey/agent.h"
#include "covey/export.h"
#include "covey/scheduling.h"
#include "covey/step.h"
#include "covey/throttling.h"

namespace covey {

/// What an application or a plug-in adds to a node, by name. Filled in before the node starts.
struct Extensions {
  /// A step that has no command runs the service that `step.NAME.service` names, or else `NAME`.
  std::map<std::string, Service> services;
  std::map<std::string, std::shared_ptr<ThrottlingPlugin>> throttles;
  /// By id. Each runs on this node, with its `agent.ID.*` keys.
  std::map<std::string, Agent> agents;
  /// Chosen by `SchedulingPolicyName`.
  std::map<std::string, std::shared_ptr<SchedulingPolicy>> policies;
  /// Asked to free caches while the memory threshold stays exceeded, on the throttle's thread.
  std::vector<std::function<void()>> release_hooks;
};

/// What a plug-in learns of the node that loads it.
struct PluginContext {
  std::string node;
  /// The node's `plugin.*` keys, without that prefix.
  std::map<std::string, std::string> settings;
};

}  // namespace covey

/// Each shared library in the `node.plugins` folder defines this, and needs to link nothing of
/// Covey's. It is called once as a node starts; an exception from it stops the start.
extern "C" COVEY_API void covey_plugin_v1(const covey::PluginContext& context,
                                          covey::Extensions& extensions);
