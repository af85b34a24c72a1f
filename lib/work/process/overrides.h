#pragma once

#include <map>
#include <string>

#include "covey/process_graph.h"
#include "store/store.h"

// The queues and weights that an admin has set for the whole cluster. The store's settings keep
// them apart from the versions, so that they outlast an edit of the process.
namespace covey::process {

using Overrides = std::map<std::string, ProcessOverride>;

/// By process. A value that is out of range is left out.
Overrides overrides_in(const store::ClusterSettings& settings);
/// Replaces the process's override. An empty one removes it.
void write_override(store::ClusterSettings& settings, const std::string& process,
                    const ProcessOverride& values);

}  // namespace covey::process
