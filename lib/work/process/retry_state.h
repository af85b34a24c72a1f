#pragma once

#include <string>

namespace covey::process {

/// How far an instance has come with a step that fails. It is kept in `Instance::context`.
struct RetryState {
  int failures = 0;
  bool in_fault = false;  ///< The step has failed for good, and its on-fault step is next.
};

std::string encode(const RetryState& retry);
RetryState decode_retry_state(const std::string& context);

}  // namespace covey::process
