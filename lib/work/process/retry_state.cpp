#include "process/retry_state.h"

#include <algorithm>

#include "work/retry_state.pb.h"

namespace covey::process {

std::string encode(const RetryState& retry) {
  stored::RetryState out;
  out.set_failures(retry.failures);
  out.set_in_fault(retry.in_fault);
  return out.SerializeAsString();
}

RetryState decode_retry_state(const std::string& context) {
  constexpr int most_failures = 1 << 30;
  stored::RetryState in;
  if (context.empty() || !in.ParseFromString(context)) return {};
  return {std::clamp(in.failures(), 0, most_failures), in.in_fault()};
}

}  // namespace covey::process
