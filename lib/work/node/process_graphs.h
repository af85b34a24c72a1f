#pragma once

#include "covey/process_graph.h"
#include "process/position.h"
#include "store/versions.h"

namespace covey::node {

/// Describes a stored version, with the places of `position` if that is given. Throws `Error` if
/// the version is damaged.
ProcessGraph describe_graph(const store::Version& version, const process::Position* position);

}  // namespace covey::node
