#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "channel/layers.h"
#include "config/values.h"
#include "key_source.h"
#include "node/start_checks.h"

namespace covey::tool {
namespace {

using config::KeyFate;

void print_settings_json(const config::Settings& keys, const std::vector<Note>& notes) {
  using Json = nlohmann::ordered_json;
  Json lines = Json::array();
  for (const Note& note : notes) lines.push_back(note.text);
  Json settings = Json::object();
  for (const auto& entry : keys.effective()) {
    std::visit(
        [&]<typename T>(const T& value) {
          if constexpr (!std::is_same_v<T, std::vector<HostPort>>) settings[entry.first] = value;
        },
        entry.second);
  }
  constexpr std::array fates{"honoured", "ignored", "wrong"};
  Json written = Json::array();
  for (const config::KeyReport& key : keys.report()) {
    written.push_back({{"key", key.key},
                       {"where", key.where},
                       {"fate", fates.at(static_cast<std::size_t>(key.fate))},
                       {"reason", key.reason}});
    if (key.fate != KeyFate::honoured) lines.push_back(key.to_string());
  }
  const Json result{{"settings", settings}, {"keys", written}, {"notes", lines}};
  fmt::print("{}\n", result.dump(-1, ' ', false, Json::error_handler_t::replace));
}

/// Tells whether a key is shown even if it has its default value. The defaults of queues, steps and
/// the like are many, and are shown only with `--all`.
bool is_always_shown(const std::string& key) {
  return key.find('.') == std::string::npos || key == "store.url" || key == "node.name" ||
         key == "node.host" || key == "node.basePort";
}

void print_settings(const config::Settings& keys, const std::vector<Note>& notes, bool all) {
  fmt::print("Settings\n");
  for (const auto& [key, value] : keys.effective()) {
    if (!all && !keys.has(key) && !is_always_shown(key)) continue;
    fmt::print("  {} = {}{}\n", key, config::format_value(value),
               keys.has(key) ? "" : "  (default)");
  }
  std::vector<config::KeyReport> report = keys.report();
  std::ranges::stable_sort(report, {}, &config::KeyReport::fate);
  if (!report.empty()) fmt::print("\nKeys\n");
  for (const config::KeyReport& key : report) fmt::print("  {}\n", key.to_string());
  if (!notes.empty()) fmt::print("\nNotes\n");
  for (const Note& note : notes) fmt::print("  {}\n", note.text);
}

/// Returns the stacks in the order in which a node opens them, or none if either has been rejected.
std::vector<ChannelStack> channel_stacks(const config::Settings& keys,
                                         const cluster::Options& options) {
  const std::string load_key = keys.has("property_string") ? "property_string" : "";
  const std::string own_key = "distribution_property_string";
  try {
    return {{resolve_stack(options.distribution_stack, builtin_registry(), options.variables),
             keys.has(own_key) ? own_key : load_key},
            {resolve_stack(options.load_stack, builtin_registry(), options.variables), load_key}};
  } catch (const ConfigError&) {
    return {};
  }
}

class ConfigCheck : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = source_.options();
    all.push_back({"--all", &all_, "Show every default value"});
    all.push_back({"--json", &json_, "Print JSON, default values included"});
    return all;
  }

  int run() override {
    config::Settings keys = source_.load();
    Extensions extensions;
    const node::Configuration configuration = node::read_configuration(keys, extensions);
    const std::vector<ChannelStack> channels = channel_stacks(keys, configuration.cluster);
    check_addresses(keys, configuration.admin, channels);
    check_ports(keys, configuration.admin, channels);
    check_files(keys, configuration, channels);
    if (json_) {
      print_settings_json(keys, configuration.notes);
    } else {
      print_settings(keys, configuration.notes, all_);
    }
    std::fflush(stdout);
    keys.check();
    return 0;
  }

 private:
  KeySource source_;
  bool all_ = false;
  bool json_ = false;
};

const Registered<ConfigCheck> config_check("config check",
                                           "Show a node's settings, and what became of each key");

}  // namespace
}  // namespace covey::tool
