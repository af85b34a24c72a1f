#include <fmt/core.h>

#include "coordination/group.h"
#include "coordination/guarded_command.h"

namespace covey::tool {
namespace {

class LockCommand final : public Command {
 public:
  std::vector<Option> options() override {
    return group_.before(
        {{"--lease", &lease_, "How long the lock outlives a holder that dies or is cut off"},
         {"--wait", &wait_,
          "Exit with 1 if the lock is not free within this time, such as 0 or 5m"},
         {"LOCK", &name_, "The lock's name; -- and the command follow it", true}});
  }

  std::vector<std::string>* verbatim() override { return &command_; }

  int run() override {
    if (command_.empty()) throw ConfigError("name a command: covey lock .. LOCK -- COMMAND..");
    const LockOptions terms{parse_time_option("--lease", lease_)};
    const Duration wait = wait_.empty() ? Duration::max() : parse_time_option("--wait", wait_);
    GuardedCommand command(command_);
    Visit visit(group_);
    return visit.run([&] {
      // Only the wait for other holders is without end, and not that for voters which are down.
      visit.coordination().holder(name_);
      const auto lock = visit.coordination().try_lock(name_, wait, terms);
      if (!lock) throw Error(fmt::format("another member holds the lock {}", name_));
      // Closing the channel would give the lock up while the command still runs.
      visit.ignore_stop();
      if (visit.stop().requested()) throw Error("stopped before the command began");
      const auto status = command.run(*lock, visit.stop().descriptor());
      if (!status)
        throw Error(fmt::format("the lock {} was lost, so the command was killed", name_));
      return *status;
    });
  }

 private:
  GroupOptions group_;
  std::string lease_ = "6s";
  std::string wait_;
  std::string name_;
  std::vector<std::string> command_;
};

const Registered<LockCommand> lock_command(
    "lock", "Run a command while holding a lock of the group, with COVEY_FENCE set to its token");

}  // namespace
}  // namespace covey::tool
