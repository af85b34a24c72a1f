#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <thread>

#include "client/display.h"
#include "client/submission.h"
#include "node/plugins/deployments.h"

namespace covey::tool {
namespace {

std::ptrdiff_t nodes_where(const Json& plugin, const char* state) {
  return std::ranges::count_if(plugin.at("nodes"),
                               [&](const Json& node) { return node.at("state") == state; });
}

void print_plugin(const Json& plugin) {
  fmt::print("{}: {}, deployed {}, SHA-256 {}\n", printable(plugin.at("name").get<std::string>()),
             format_bytes(plugin.at("bytes")), format_time(plugin.at("deployed")),
             printable(plugin.at("sha256").get<std::string>()));
  std::vector<TableRow> rows{{"NODE", "STATE", "DETAIL"}};
  for (const Json& node : plugin.at("nodes"))
    rows.push_back({node.at("node"), node.at("state"), node.at("detail")});
  fmt::print("{}", format_table(rows));
}

class DeployPlugin : public Command {
 public:
  std::vector<Option> options() override {
    return node_.with_options(
        {{"FILE", &file_, "The plug-in's shared library", true},
         {"--name", &name_, "Its name in the cluster (else the file's, without .so)"},
         {"--timeout", &timeout_, "How long to wait for the nodes to load it; 0 does not wait"},
         {"--json", &json_, "Print JSON"}});
  }

  int run() override {
    const std::chrono::milliseconds patience(option_milliseconds("--timeout", timeout_));
    if (name_.empty()) name_ = std::filesystem::path(file_).filename();
    const std::string library = read_document(file_, max_plugin_bytes);
    const Json stored = node_.upload(
        "plugins", {{"name", name_}, {"sha256", node::plugin_digest(library)}}, library);
    const Json plugin = await_nodes(stored, Clock::now() + patience);
    json_ ? print_json(plugin) : print_plugin(plugin);

    if (nodes_where(plugin, "not opted in") == std::ssize(plugin.at("nodes")))
      fmt::print(stderr, "It is stored, but no running node has node.acceptPlugins=true.\n");
    if (patience.count() == 0) return 0;
    const auto missing = nodes_where(plugin, "failed") + nodes_where(plugin, "pending");
    if (missing == 0) return 0;
    throw Error(fmt::format("it is stored, but is not working on {} of the nodes", missing));
  }

 private:
  Json await_nodes(const Json& stored, TimePoint deadline) const {
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
      const Json all = list_after_storing();
      const auto plugin = std::ranges::find_if(all, [&](const Json& each) {
        return each.at("name") == stored.at("name") && each.at("sha256") == stored.at("sha256");
      });
      if (plugin == all.end()) throw Error("it was stored, but has since been replaced or removed");
      if (nodes_where(*plugin, "pending") == 0 || Clock::now() >= deadline) return *plugin;
    }
  }

  Json list_after_storing() const {
    try {
      return node_.get("plugins").at("plugins");
    } catch (const Error& error) {
      throw Error(fmt::format("it is stored, but the nodes' states are unknown: {}", error.what()));
    }
  }

  NodeClient node_;
  std::string file_;
  std::string name_;
  std::string timeout_ = "1m";
  bool json_ = false;
};

class ListPlugins : public Command {
 public:
  std::vector<Option> options() override {
    return node_.with_options({{"--json", &json_, "Print JSON"}});
  }

  int run() override {
    const Json answer = node_.get("plugins");
    if (json_) {
      print_json(answer);
      return 0;
    }
    if (answer.at("plugins").empty()) fmt::print("No plug-in is deployed.\n");
    const char* separator = "";
    for (const Json& plugin : answer.at("plugins")) {
      fmt::print("{}", std::exchange(separator, "\n"));
      print_plugin(plugin);
    }
    return 0;
  }

 private:
  NodeClient node_;
  bool json_ = false;
};

class RemovePlugin : public Command {
 public:
  std::vector<Option> options() override {
    return node_.with_options({{"NAME", &name_, "The name that `covey plugin list` shows", true},
                               {"--json", &json_, "Print JSON"}});
  }

  int run() override {
    if (name_.find('/') != std::string::npos)
      throw ConfigError("give the plug-in's name, as `covey plugin list` shows it, not its path");
    const Json answer = node_.post("plugins/" + name_ + "/remove");
    json_ ? print_json(answer)
          : fmt::print("{} is removed; the nodes stop asking it within seconds.\n", name_);
    return 0;
  }

 private:
  NodeClient node_;
  std::string name_;
  bool json_ = false;
};

const Registered<DeployPlugin> plugin_deploy("plugin deploy",
                                             "Store a plug-in for the nodes that have opted in");
const Registered<ListPlugins> plugin_list(
    "plugin list", "Show the deployed plug-ins and their state on each node");
const Registered<RemovePlugin> plugin_remove("plugin remove", "Take a deployed plug-in out of use");

}  // namespace
}  // namespace covey::tool
