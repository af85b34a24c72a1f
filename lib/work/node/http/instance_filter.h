#pragma once

#include "covey/node.h"
#include "http/route.h"

// Reads the parameters that name or select instances.
namespace covey::http {

/// The names of a filter's parameters, followed by `more`.
std::vector<std::string> filter_parameters(std::vector<std::string> more);
/// Ages count back from `as_of`, by default from now.
InstanceFilter read_filter(const Request& request, std::optional<WallTime> as_of = {});
/// Whether the filter names this state, or none.
bool allows(const InstanceFilter& filter, InstanceState state);
/// Reads every `attribute=NAME=VALUE`.
StepValues read_attributes(const Request& request);
InstanceId read_id(std::string_view text);
/// The instance in the request's path. Refuses with 404 if there is none.
Instance named_instance(Node& node, const Request& request);

}  // namespace covey::http
