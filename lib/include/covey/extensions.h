#pragma once

#include <array>
#include <cstdint>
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
/// Of a deployed plug-in, only the throttles and the release hooks apply.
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
  /// The node's `plugin.*` keys, without that prefix. Secrets are not masked.
  std::map<std::string, std::string> settings;
};

namespace detail {

/// Tells which interface a file was compiled against. A node looks for these bytes in a plug-in
/// before it runs any of its code. The sizes also tell C++ standard libraries apart.
struct PluginStamp {
  std::array<char, 24> marker{"covey plug-in interface"};
  std::array<char, 8> release{"0.2"};
  std::array<std::uint32_t, 8> sizes{
      sizeof(Extensions), sizeof(PluginContext), sizeof(NodeSnapshot), sizeof(StepContext),
      sizeof(Agent),      sizeof(Job),           sizeof(Criteria),     sizeof(QueueState)};
};
[[gnu::used, gnu::retain]] static constexpr PluginStamp plugin_stamp;

}  // namespace detail
}  // namespace covey

/// Each plug-in defines this, and needs to link nothing of Covey's. One in a `node.plugins` folder
/// is called once as the node starts, and an exception from it stops the start. A deployed one is
/// called in a child process first and then in the node, and an exception is reported.
extern "C" COVEY_API void covey_plugin_v1(const covey::PluginContext& context,
                                          covey::Extensions& extensions);
