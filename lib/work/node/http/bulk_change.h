#pragma once

#include <functional>
#include <vector>

#include "covey/node.h"
#include "http/route.h"

namespace covey::http {

/// A change to the instances that a request's filter selects.
struct BulkChange {
  /// Those to which it applies. Finished states count only if the filter names ids or states.
  std::vector<InstanceState> states;
  std::function<std::size_t(const InstanceFilter&)> apply;
  /// If set, says whether an instance in one of those states would be changed.
  std::function<bool(const Instance&)> would_change;
};

/// The answer to a change of instances.
Response changed_response(std::size_t count);

/// Answers a `dry_run`, or makes the change. With `expect` or `counted`, it refuses with 409 unless
/// the instances are those that the caller has in mind, and then changes no other.
Response run_bulk_change(Node& node, const Request& request, const BulkChange& change);

}  // namespace covey::http
