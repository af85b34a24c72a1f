#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "bpml/files.h"
#include "client/display.h"
#include "client/node_client.h"
#include "config/text.h"
#include "process/bpml/bindings.h"
#include "process/files.h"

namespace covey::tool {
namespace {

class DeployProcesses : public Command {
 public:
  std::vector<Option> options() override {
    return node_.with_options({
        {"FILE", &paths_, "A BPML file, or a folder of them; each process is named after its file",
         true},
        {"--name", &name_, "Another name for the one process"},
        {"--queue", &settings_["queue"],
         "1 to 9; this and the next three stay as they are by default"},
        {"--weight", &settings_["weight"], "1 to 9"},
        {"--recovery", &settings_["recovery"], "manual, resume, restart or terminate"},
        {"--persistence", &settings_["persistence"], "step or ends"},
        {"--json", &json_, "Print JSON"},
    });
  }

  int run() override {
    const std::vector<std::filesystem::path> files = bpml_files(paths_);
    refuse_mistakes(files);
    Json deployed = Json::array();
    for (const std::filesystem::path& file : files) deployed.push_back(deploy(file, files));
    if (json_) print_json({{"deployed", std::move(deployed)}});
    return 0;
  }

 private:
  /// Nothing is deployed if any file is wrong.
  void refuse_mistakes(const std::vector<std::filesystem::path>& files) const {
    if (!name_.empty() && files.size() > 1) throw ConfigError("--name is for one file");
    std::vector<std::string> errors;
    std::set<std::string> names;
    for (const std::filesystem::path& file : files) {
      const process::bpml::Reading reading = process::bpml::read_file(file);
      if (!reading.flow) errors.push_back(reading.errors(file));
      if (!names.insert(file.stem()).second)
        errors.push_back("two files would be the process " + file.stem().string());
    }
    if (!errors.empty()) throw ConfigError(config::join(errors, "\n"));
  }

  /// Whether the warning is only that another of the files has not been deployed yet.
  static bool is_about_one_of(const std::vector<std::filesystem::path>& files,
                              const Json& warning) {
    return std::ranges::any_of(files, [&](const std::filesystem::path& other) {
      return warning.get<std::string>().ends_with(": " +
                                                  process::bpml::unknown_process(other.stem()));
    });
  }

  Json deploy(const std::filesystem::path& file,
              const std::vector<std::filesystem::path>& all) const {
    const std::string name = name_.empty() ? file.stem().string() : name_;
    Query query{{"process", name}};
    for (const auto& [key, value] : settings_) {
      if (!value.empty()) query.emplace(key, value);
    }
    Json answer = node_.upload("processes/deploy", query,
                               process::read_file(file, process::bpml::max_file_bytes));
    erase_if(answer.at("warnings").get_ref<Json::array_t&>(),
             std::bind_front(is_about_one_of, std::cref(all)));
    if (!json_) fmt::print("Deployed version {} of {}\n", answer.at("version").dump(), name);
    std::fflush(stdout);
    for (const Json& warning : answer.at("warnings"))
      fmt::print(stderr, "{}:{}\n", file.string(), warning.get<std::string>());
    return answer;
  }

  NodeClient node_;
  std::vector<std::string> paths_;
  std::string name_;
  std::map<std::string, std::string> settings_;
  bool json_ = false;
};

class UndeployProcess : public Command {
 public:
  std::vector<Option> options() override {
    return node_.with_options({{"NAME", &name_, "The process", true}});
  }

  int run() override {
    node_.post("processes/undeploy", {{"process", name_}});
    fmt::print("{} is no longer deployed\n", name_);
    return 0;
  }

 private:
  NodeClient node_;
  std::string name_;
};

const Registered<DeployProcesses> deploy_processes(
    "process deploy", "Add versions of BPML processes to a running cluster");
const Registered<UndeployProcess> undeploy_process(
    "process undeploy", "Take a deployed version out of use; its instances go on");

}  // namespace
}  // namespace covey::tool
