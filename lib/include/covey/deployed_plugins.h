#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "covey/step.h"

// Plain values that describe the plug-ins in a cluster's store.
namespace covey {

inline constexpr std::size_t max_plugin_bytes = std::size_t{32} << 20;
inline constexpr std::size_t max_deployed_plugins = 64;

/// What one running node has made of a deployed plug-in.
struct PluginOnNode {
  enum class State {
    not_opted_in,  ///< The node does not have `node.acceptPlugins=true`.
    pending,       ///< It has not finished loading this build yet.
    loaded,
    failed,
  };

  std::string node;
  State state = State::not_opted_in;
  std::string detail;  ///< Why it failed, or which parts of a loaded plug-in do not apply.
};

struct DeployedPlugin {
  std::string name;
  std::string sha256;  ///< In hexadecimal.
  std::int64_t bytes = 0;
  WallTime deployed;
  std::vector<PluginOnNode> nodes;  ///< By name.
};

}  // namespace covey
