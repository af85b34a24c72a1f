#include "process/position.h"

#include <algorithm>

#include "work/process.pb.h"

namespace covey::process {

std::string encode(const Position& position) {
  stored::Position out;
  out.set_node(position.step);
  out.set_failures(position.failures);
  out.set_in_fault(position.in_fault);
  return out.SerializeAsString();
}

Position decode_position(const std::string& bytes) {
  constexpr int most_failures = 1 << 30;
  if (bytes.empty()) return {};
  stored::Position in;
  if (!in.ParseFromString(bytes)) return {.step = -1};
  return {in.node(), std::clamp(in.failures(), 0, most_failures), in.in_fault(), in.last_step(),
          in.last_step_succeeded()};
}

}  // namespace covey::process
