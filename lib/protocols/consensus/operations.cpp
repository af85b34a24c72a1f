#include "consensus/operations.h"

#include <fmt/core.h>

#include "consensus/settings.h"

namespace covey::raft {

using Operation = wire::Operation;

Operation make_operation(Operation::Kind kind, std::string_view name) {
  Operation operation;
  operation.set_kind(kind);
  operation.set_name(std::string(name));
  return operation;
}

wire::Outcome make_failure(wire::Outcome::Failure failure, std::string reason) {
  wire::Outcome outcome;
  outcome.set_failure(failure);
  outcome.set_reason(std::move(reason));
  return outcome;
}

bool goes_through_log(const Operation& operation) {
  return operation.kind() < Operation::GET;
}

bool needs_session(const Operation& operation) {
  return goes_through_log(operation) && operation.kind() != Operation::RENEW;
}

bool uses_machine(const Operation& operation) {
  return operation.kind() == Operation::COMMAND || operation.kind() == Operation::QUERY;
}

bool changes_voters(const Operation& operation) {
  return operation.kind() == Operation::ADD_VOTER || operation.kind() == Operation::REMOVE_VOTER;
}

std::string fault_in(const Operation& operation) {
  const Operation::Kind kind = operation.kind();
  if (!Operation::Kind_IsValid(kind) || kind == Operation::UNKNOWN || kind == Operation::EXPIRE) {
    return "the leader's release of Covey does not know this operation";
  }
  if (changes_voters(operation)) return fault_in_voter_name(operation.name());
  if (operation.name().size() > max_name_bytes) {
    return fmt::format("a key or name is limited to {} bytes", max_name_bytes);
  }
  if (std::max(operation.value().size(), operation.expected().size()) > max_value_bytes) {
    return fmt::format("a value or command is limited to {} MiB", max_value_bytes >> 20);
  }
  if (kind != Operation::ACQUIRE) return {};
  if (operation.claims_size() != 1) return "a lock needs one claim";
  const wire::Claim& claim = operation.claims(0);
  return fault_in_claim(operation.name(), claim.value(),
                        std::chrono::milliseconds(claim.lease_ms()));
}

std::string fault_in_claim(std::string_view lock, std::string_view value, Duration lease) {
  if (std::max(lock.size(), value.size()) > max_name_bytes) {
    return fmt::format("a lock's name and its value are each limited to {} bytes", max_name_bytes);
  }
  return lease < shortest_lease || lease > longest_lease ? "a lease must last from 1 s to 24 h"
                                                         : "";
}

}  // namespace covey::raft
