#include <fmt/core.h>

#include <algorithm>

#include "channel/layers.h"
#include "key_source.h"
#include "node/config_report.h"
#include "node/start_checks.h"

namespace covey::tool {
namespace {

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

/// These are only warnings, since a folder may be mounted after the node has started.
std::vector<Note> with_missing_folders(const node::Configuration& configuration) {
  std::vector<Note> notes = configuration.notes;
  for (const auto& [id, intake] : configuration.sources.intakes) {
    std::error_code ignored;
    if (intake.folder.empty() || is_directory(intake.folder, ignored) ||
        !intake.nodes.allows(configuration.scheduler.node, configuration.scheduler.site))
      continue;
    notes.push_back({Note::Severity::warning,
                     "intake." + id + ".folder: there is no folder " + intake.folder.native()});
  }
  return notes;
}

class ConfigCheck : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = source_.options();
    all.push_back({"--all", &all_, "Show every default value and every irrelevant key"});
    all.push_back({"--strict", &strict_, "Also fail if a key that matters is not carried over"});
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
    check_cloud_discovery(keys, channels);
    check_files(keys, configuration, channels);
    const std::vector<Note> notes = with_missing_folders(configuration);
    const ConfigReport report(keys, notes);
    json_ ? report.print_json() : report.print(all_);
    std::fflush(stdout);
    keys.check();
    if (strict_) report.refuse_what_is_not_carried_over();
    return 0;
  }

 private:
  KeySource source_;
  bool all_ = false;
  bool json_ = false;
  bool strict_ = false;
};

const Registered<ConfigCheck> config_check("config check",
                                           "Show a node's settings, and what is not carried over");

}  // namespace
}  // namespace covey::tool
