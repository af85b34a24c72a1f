#include <filesystem>
#include <random>

#include "consensus/repair.h"
#include "coordination/actions.h"
#include "transports/folder_disk.h"

// `covey voters`, for a running group, and `covey raft-log`, for a voter that is stopped.
namespace covey::tool {
namespace {

int print_voters(Visit& visit) {
  for (const Voter& voter : visit.coordination().voters()) {
    const char* state = voter.leader ? "leader" : voter.present ? "follower" : "away";
    fmt::print("{} {}\n", voter.name, voter.admitted ? state : "not admitted");
  }
  return 0;
}

class VotersCommand final : public ActionCommand {
  std::vector<Action> actions() const override {
    const auto change = [this](auto method) {
      return [this, method](Visit& visit) {
        (visit.coordination().*method)(argument(1));
        return print_voters(visit);
      };
    };
    return {{"list", print_voters},
            {"add NAME", change(&Coordination::add_voter)},
            {"remove NAME", change(&Coordination::remove_voter)}};
  }
};

class RaftLogCommand final : public Command {
 public:
  std::vector<Option> options() override {
    return {
        {"ACTION", &action_,
         "show: say where the log ends.\n"
         "accept: let a copy vote in place of its original, which must not have run since it was "
         "copied, and must never run again.\n"
         "recover: if a majority of the logs is lost, make this one the only voter. Stop the other "
         "voters and move their logs away first. What this log lacks is lost.",
         true},
        {"FOLDER", &folder_, "The voter's folder under log_dir, such as A.raft", true}};
  }

  int run() override {
    if (action_ != "show" && action_ != "accept" && action_ != "recover") {
      throw ConfigError("expected show, accept or recover");
    }
    if (!std::filesystem::exists(std::filesystem::path(folder_) / "log")) {
      throw ConfigError(
          fmt::format("{} holds no log; name the folder that ends in .raft", folder_));
    }
    const auto disk = open_folder(folder_);
    std::random_device device;
    fmt::print("{}\n", action_ == "show" ? raft::describe_log(disk)
                       : action_ == "accept"
                           ? raft::accept_copy(disk)
                           : raft::recover_from(
                                 disk, std::uniform_int_distribution<std::uint64_t>()(device)));
    return 0;
  }

 private:
  std::string action_;
  std::string folder_;
};

const Registered<VotersCommand> voters_command("voters",
                                               "List, add or remove the group's RAFT voters");
const Registered<RaftLogCommand> raft_log_command(
    "raft-log", "Inspect or rescue the log of a stopped RAFT voter");

}  // namespace
}  // namespace covey::tool
