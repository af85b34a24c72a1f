#pragma once

#include <atomic>
#include <string>

#include "runtime/plugins.h"

// A deployed plug-in reaches all nodes at once. So each node first loads it in a child process, and
// asks its throttles there, where a crash or a hang does no harm.
namespace covey::node {

/// Tries the library in a process of `tool`, which is the `covey` program. Throws
/// `runtime::EnvironmentFault` if that cannot be started, and otherwise `Error` with the plug-in's
/// fault. A throttle that throws, refuses or is slow passes, since that may be its right answer.
void try_plugin(const std::string& tool, const std::string& library,
                const runtime::PluginSettings& settings, const NodeSnapshot& node,
                const std::atomic<bool>& stop);

/// Is the child's side of `try_plugin`, and ends the process.
[[noreturn]] void serve_plugin_trial();

}  // namespace covey::node
