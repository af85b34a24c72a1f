#include <fmt/core.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "client/display.h"
#include "client/instance_selection.h"
#include "config/text.h"

namespace covey::tool {
namespace {

std::string describe_override(const Json& values) {
  std::string text;
  for (const char* field : {"queue", "weight"}) {
    if (values.at(field).is_null()) continue;
    text += fmt::format("New instances get {} {}, which is set for the cluster\n", field,
                        values.at(field).dump());
  }
  return text;
}

class ListVersions : public Command {
 public:
  std::vector<Option> options() override {
    return node_.with_options(
        {{"NAME", &name_, "The process", true}, {"--json", &json_, "Print JSON"}});
  }

  int run() override {
    const Json answer = node_.get("versions", {{"process", name_}});
    if (json_) {
      print_json(answer);
      return 0;
    }
    std::vector<TableRow> rows{
        {"VERSION", "STORED", "NODES", "QUEUE", "WEIGHT", "RECOVERY", "STEPS"}};
    for (const Json& each : answer.at("versions")) {
      std::vector<std::string> sources = each.at("nodes");
      if (each.value("deployed", false)) sources.emplace_back("(deployed)");
      rows.push_back({each.at("version").dump() + (each.at("current") == true ? " (current)" : ""),
                      format_time(each.at("created")), config::join(sources, ","),
                      each.at("queue").dump(), each.at("weight").dump(), each.at("recovery"),
                      config::join(each.at("steps").get<std::vector<std::string>>(), ",")});
    }
    fmt::print("{}", format_table(rows));
    if (answer.contains("overridden")) fmt::print("{}", describe_override(answer.at("overridden")));
    return 0;
  }

 private:
  NodeClient node_;
  std::string name_;
  bool json_ = false;
};

class MoveInstances : public Command {
 public:
  std::vector<Option> options() override {
    return node_.with_options(selection_.with_options(bulk_.with_options({
        {"--to", &version_, "The version's number; by default the one that new instances take"},
        {"--at", &step_, "The step at which they go on; by default the one with the same name"},
        {"--json", &json_, "Print JSON"},
    })));
  }

  int run() override {
    Query query = selection_.query();
    if (!version_.empty()) query.emplace("version", version_);
    if (!step_.empty()) query.emplace("step", step_);
    const std::optional<std::int64_t> moved = bulk_.run(node_, "move", query, json_);
    if (!moved) return 0;
    const std::int64_t changed = *moved;
    if (json_) print_json({{"changed", changed}});
    if (!json_) fmt::print("Moved {}\n", instances_text(changed));
    if (changed > 0 || !query.contains("id")) return 0;
    fmt::print(stderr, "covey: none of these exists, is not running and has another version\n");
    return 1;
  }

 private:
  NodeClient node_;
  InstanceSelection selection_;
  BulkChange bulk_;
  std::string version_;
  std::string step_;
  bool json_ = false;
};

class OverrideProcess : public Command {
 public:
  std::vector<Option> options() override {
    return node_.with_options({
        {"NAME", &name_, "The process", true},
        {"--queue", &queue_, "1 to 9; without it, the version's own"},
        {"--weight", &weight_, "1 to 9; without it, the version's own"},
        {"--json", &json_, "Print JSON"},
    });
  }

  int run() override {
    Query query{{"process", name_}};
    if (!queue_.empty()) query.emplace("queue", queue_);
    if (!weight_.empty()) query.emplace("weight", weight_);
    const Json answer = node_.post("processes/override", query);
    if (json_) {
      print_json(answer);
      return 0;
    }
    const std::string text = describe_override(answer.at("overridden"));
    fmt::print("{}", text.empty() ? "New instances get their version's queue and weight\n" : text);
    return 0;
  }

 private:
  NodeClient node_;
  std::string name_;
  std::string queue_;
  std::string weight_;
  bool json_ = false;
};

class ReloadProcesses : public Command {
 public:
  std::vector<Option> options() override {
    return node_.with_options({{"--json", &json_, "Print JSON"}});
  }

  int run() override {
    const Json answer = node_.post("processes/reload");
    if (json_) print_json(answer);
    if (!json_) fmt::print("{} has reloaded its processes\n", answer.at("node").get<std::string>());
    for (const Json& warning : answer.at("warnings"))
      fmt::print(stderr, "covey: {}\n", warning.get<std::string>());
    return 0;
  }

 private:
  NodeClient node_;
  bool json_ = false;
};

const Registered<ListVersions> list_versions("process versions", "List the versions of a process");
const Registered<MoveInstances> move_instances(
    "process move", "Move instances to another version of their process");
const Registered<OverrideProcess> override_process_command(
    "process override", "Set a process's queue and weight for the whole cluster");
const Registered<ReloadProcesses> reload_processes(
    "process reload", "Have a node read its processes, steps and services again");

}  // namespace
}  // namespace covey::tool
