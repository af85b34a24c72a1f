#include "consensus/state/state.h"

#include <fmt/core.h>

#include "base/limits.h"
#include "config/text.h"
#include "consensus/operations.h"
#include "covey/error.h"

namespace covey::raft {
namespace {

wire::Outcome result_of_machine(std::string result, wire::Outcome::Failure if_too_large) {
  if (result.size() > max_value_bytes) {
    return make_failure(
        if_too_large,
        fmt::format("the state machine ran, but its result is over the limit of {} MiB",
                    max_value_bytes >> 20));
  }
  wire::Outcome outcome;
  outcome.set_value(std::move(result));
  return outcome;
}

}  // namespace

State::State(std::shared_ptr<StateMachine> machine)
    : machine_(std::move(machine)), machine_name_(machine_ ? machine_->name() : "") {
  if (machine_ && (machine_name_.empty() || machine_name_.size() > limits::name_bytes)) {
    throw ConfigError(
        fmt::format("a state machine's name needs 1 to {} bytes", limits::name_bytes));
  }
}

std::optional<wire::Outcome> State::apply(const wire::Entry& entry,
                                          std::vector<wire::Claim>& granted) {
  info_.set_index(applied() + 1);
  info_.set_term(entry.term());
  if (entry.has_voters()) *info_.mutable_voters() = entry.voters();
  if (!entry.has_request()) return {};
  const wire::Request& request = entry.request();
  const auto effect = [&] { return write(request.operation(), granted); };
  return request.session() != 0 ? sessions_.apply(request, applied(), effect) : effect();
}

wire::Outcome State::write(const wire::Operation& operation, std::vector<wire::Claim>& granted) {
  switch (operation.kind()) {
    case wire::Operation::PUT:
    case wire::Operation::SWAP:
      return values_.put(operation, revision());
    case wire::Operation::ADD:
    case wire::Operation::SWAP_NUMBER:
      return values_.change_counter(operation);
    case wire::Operation::ACQUIRE:
      if (operation.claims_size() != 1) break;
      return locks_.acquire(operation, revision());
    case wire::Operation::RENEW:
      return locks_.renew(operation, revision());
    case wire::Operation::RELEASE:
    case wire::Operation::EXPIRE:
      return locks_.end(operation, revision(), granted);
    case wire::Operation::COMMAND:
      use_machine(operation.name());
      return result_of_machine(machine_->apply(operation.value()), wire::Outcome::UNCERTAIN);
    default:
      break;
  }
  throw Error("the log holds an operation of a later release of Covey; upgrade this member");
}

void State::use_machine(const std::string& name) {
  machine_used_ = true;
  if (machine_ && name == machine_name_) return;
  throw Error(
      fmt::format("the log holds commands for the state machine '{}', but this member has {}",
                  config::excerpt(name), machine_ ? "'" + machine_name_ + "'" : "none"));
}

wire::Outcome State::read(const wire::Operation& operation) const {
  switch (operation.kind()) {
    case wire::Operation::GET:
      return values_.get(operation.name());
    case wire::Operation::CHANGES:
      return values_.changes(operation.name(), operation.number(), revision());
    case wire::Operation::HOLDER:
      return locks_.holder(operation.name());
    case wire::Operation::QUERY:
      return result_of_machine(machine_->query(operation.value()), wire::Outcome::REFUSED);
    default:
      break;
  }
  wire::Outcome outcome;
  outcome.set_number(values_.count(operation.name()));
  return outcome;
}

Snapshot State::save() const {
  wire::State state;
  values_.save(state);
  locks_.save(state);
  sessions_.save(state);
  if (machine_used_) {
    state.set_machine(machine_name_);
    state.set_machine_state(machine_->snapshot());
  }
  if (state.machine_state().size() > max_machine_bytes) {
    throw Error("the state machine's snapshot is over the limit of 1 GiB");
  }
  return {info_, Bytes(state.SerializeAsString())};
}

void State::restore(const Snapshot& snapshot) {
  wire::State state;
  if (!state.ParseFromArray(snapshot.state.data(), static_cast<int>(snapshot.state.size()))) {
    throw Error("the snapshot is unreadable");
  }
  info_ = snapshot.info;
  (values_ = {}).load(state, revision());
  (locks_ = {}).load(state);
  (sessions_ = {}).load(state);
  if (state.machine().empty()) return;
  use_machine(state.machine());
  machine_->restore(state.machine_state());
}

}  // namespace covey::raft
