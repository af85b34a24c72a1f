// The commands that change instances.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "client/display.h"
#include "client/instance_selection.h"
#include "client/submission.h"
#include "config/text.h"
#include "store/instance.h"

namespace covey::tool {
namespace {

class ControlInstances : public Command {
 public:
  ControlInstances(std::string action, std::string done)
      : action_(std::move(action)), done_(std::move(done)) {}

  std::vector<Option> options() override {
    return node_.with_options(selection_.with_options(bulk_.with_options({
        {"--all", &all_, "Every unfinished instance whose state allows it"},
        {"--json", &json_, "Print JSON"},
    })));
  }

  int run() override {
    Query query = selection_.query();
    if (query.empty() && !all_) throw ConfigError("name instances by id or filter, or say --all");
    if (!query.empty() && query.size() == query.count("id") && !bulk_.wants_count()) {
      change_each(query);
    } else {
      query.emplace("all", "true");
      const std::optional<std::int64_t> changed = bulk_.run(node_, action_, query, json_);
      if (!changed) return 0;
      changed_ = *changed;
    }
    if (json_) print_json({{"changed", changed_}, {"refused", refused_}});
    if (!json_) fmt::print("{} {}\n", done_, instances_text(changed_));
    if (action_ == "restart" && changed_ == 0 && !query.contains("id") &&
        !query.contains("state")) {
      fmt::print(stderr, "covey: finished instances restart only by id or with --state\n");
    }
    return refused_ == 0 ? 0 : 1;
  }

 private:
  /// Changes the instances one by one, so that each that cannot be changed is named with its
  /// reason.
  void change_each(const Query& ids) {
    std::vector<std::string> paths;
    for (const auto& given : ids) {
      const std::vector<std::string> listed = config::split(given.second, ",");
      if (listed.empty()) throw ConfigError("an instance's id is empty");
      for (const std::string& id : listed) paths.push_back(instance_path(id) + "/" + action_);
    }
    for (const std::string& path : paths) {
      try {
        node_.post(path);
        ++changed_;
      } catch (const NodeRefused& error) {
        fmt::print(stderr, "covey: {}\n", error.what());
        ++refused_;
      }
    }
  }

  const std::string action_;
  const std::string done_;
  NodeClient node_;
  InstanceSelection selection_;
  BulkChange bulk_;
  bool all_ = false;
  bool json_ = false;
  std::int64_t changed_ = 0;
  std::int64_t refused_ = 0;
};

struct ResumeInstances : ControlInstances {
  ResumeInstances() : ControlInstances("resume", "Resumed") {}
};
struct RestartInstances : ControlInstances {
  RestartInstances() : ControlInstances("restart", "Restarted") {}
};
struct TerminateInstances : ControlInstances {
  TerminateInstances() : ControlInstances("terminate", "Terminated") {}
};

struct SkipInstances : ControlInstances {
  SkipInstances() : ControlInstances("skip", "Skipped") {}
};

class CorrectInstance : public Command {
 public:
  std::vector<Option> options() override {
    return node_.with_options(
        {{"ID", &id_, "A halted or interrupted instance", true},
         {"FILE", &file_, "Its failed step's new input; - is standard input", true},
         {"--json", &json_, "Print JSON"}});
  }

  int run() override {
    const std::string path = instance_path(id_) + "/correct";
    const Json answer = node_.upload(path, {}, read_document(file_, store::max_document_bytes));
    json_ ? print_json(answer) : fmt::print("Corrected and resumed instance {}\n", id_);
    return 0;
  }

 private:
  NodeClient node_;
  std::string id_;
  std::string file_;
  bool json_ = false;
};

const Registered<SkipInstances> skip_instances(
    "process skip", "End halted instances, so that their order keys go on");
const Registered<CorrectInstance> correct_instance(
    "process correct", "Give a halted instance another document, and resume it");
const Registered<ResumeInstances> resume_instances(
    "process resume", "Run the step again at which instances halted or were interrupted");
const Registered<RestartInstances> restart_instances(
    "process restart",
    "Start instances again from their original documents; finished ones only by id or --state");
const Registered<TerminateInstances> terminate_instances("process terminate",
                                                         "End unfinished instances");

}  // namespace
}  // namespace covey::tool
