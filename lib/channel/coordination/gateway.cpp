#include "channel/coordination/gateway.h"

#include "channel/coordination/guarded_machine.h"
#include "channel/coordination/locks.h"
#include "consensus/settings.h"

namespace covey::coordination {

bool is_voter(const ResolvedStack& stack, const std::string& name) {
  const ResolvedLayer* layer = stack.find(Rank::raft);
  return layer != nullptr && raft::Settings(layer->attributes, name).keeps_log();
}

void check_options(const ChannelOptions& options, const ResolvedStack& stack) {
  if (options.state_machine && stack.find(Rank::raft) == nullptr) {
    throw ConfigError("state_machine is set, but the stack has no RAFT");
  }
  const bool voter = is_voter(stack, options.name);
  if (options.observer && voter) {
    throw ConfigError("an observer counts in no quorum, but RAFT names this member as a voter");
  }
  if (options.state_machine && !voter) {
    options.log(LogLevel::warning,
                "state_machine is ignored, as RAFT does not name this member as a voter");
  }
}

Gateway::Gateway(ChannelHooks hooks, std::shared_ptr<StateMachine> machine)
    : calls_(std::make_shared<Calls>(std::move(hooks))),
      locks_(std::make_shared<Locks>(calls_)),
      machine_(machine ? std::make_shared<GuardedMachine>(std::move(machine)) : nullptr) {
  const auto report = [&channel = calls_->hooks()](const std::string& text) {
    channel.report({text, std::make_exception_ptr(Error(text))});
  };
  calls_->hooks().post(Signal{raft::Setup{machine_, report}});
}

void Gateway::close() {
  locks_->end(false);
  calls_->post([](const raft::Parts& parts) { parts.claims.release_all(); });
  calls_->close();
}

void Gateway::stop(bool tell_holders) {
  locks_->end(tell_holders);
  calls_->close();
}

void Gateway::await_idle() {
  locks_->await_idle();
  if (machine_) machine_->close();
}

}  // namespace covey::coordination
