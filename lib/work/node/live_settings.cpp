#include "node/live_settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "config/text.h"
#include "config/values.h"
#include "node/configuration.h"

namespace covey::node {
namespace {

bool is_throttling_key(const std::string& key) {
  return key.starts_with("jppf.node.throttling.") || key == "node.memoryLimit";
}

bool is_definition_key(const std::string& key) {
  return key.starts_with("step.") ||
         (key.starts_with("process.") && key != "process.maxInterruptions");
}

}  // namespace

LiveSettings::LiveSettings(const config::Settings& keys)
    : at_start_(keys.written()), written_(at_start_) {
  show(keys);
}

void LiveSettings::show(const config::Settings& keys) {
  for (const auto& [key, value] : keys.effective()) shown_[key] = config::format_value(value);
}

bool LiveSettings::can_change(const std::string& key) {
  static const std::map<std::string, Attributes::Value> tunable = [] {
    config::Settings defaults(std::vector<config::Property>{});
    read_tuning(defaults, {});
    return defaults.effective();
  }();
  return is_throttling_key(key) || (tunable.contains(key) && key != "DistributionOnWeight");
}

LiveSettings::Tuning LiveSettings::change(const std::map<std::string, std::string>& changes,
                                          const process::Catalog& catalog) {
  std::vector<config::Property> properties;
  properties.reserve(written_.size() + changes.size());
  for (const auto& [key, value] : written_) properties.push_back({key, value});
  std::vector<config::Property> changed;
  changed.reserve(changes.size());
  for (const auto& [key, value] : changes) {
    // Expanding a variable would let a caller read the node's files and environment from the error.
    if (value.find("${") != std::string::npos) {
      throw ConfigError(config::excerpt(key) + " takes no ${..} while the node runs");
    }
    changed.push_back({key, std::string(config::trim(value))});
  }
  properties.insert(properties.end(), changed.begin(), changed.end());
  config::Settings keys(std::move(properties));

  Tuning tuning{read_tuning(keys, catalog)};
  // Peers must compare loads in the same way, so `DistributionOnWeight` changes only
  // with a restart.
  std::map<std::string, Attributes::Value> tunable = keys.effective();
  tunable.erase("DistributionOnWeight");
  const throttling::Settings throttling = throttling::read_settings(keys);
  for (const auto& [key, value] : config::Settings(std::move(changed)).written()) {
    if (is_throttling_key(key) && keys.effective().contains(key)) {
      tuning.throttling = throttling;
    } else if (!tunable.contains(key)) {
      throw ConfigError(
          fmt::format("{} is no setting that can change while a node runs", config::excerpt(key)));
    }
  }
  for (const config::KeyReport& key : keys.report()) {
    if (key.fate == config::KeyFate::wrong) throw ConfigError(key.key + " is wrong: " + key.reason);
  }
  written_ = keys.written();
  show(keys);
  return tuning;
}

std::vector<std::string> LiveSettings::reload(const config::Settings& keys,
                                              const process::Catalog& catalog) {
  change({}, catalog);
  std::erase_if(shown_, [](const auto& entry) { return is_definition_key(entry.first); });
  for (const auto& [key, value] : keys.effective()) {
    if (is_definition_key(key)) shown_[key] = config::format_value(value);
  }
  const config::Variables now = keys.written();
  std::set<std::string> changed;
  for (const auto& [one, other] : {std::pair(&now, &at_start_), std::pair(&at_start_, &now)}) {
    for (const auto& [key, value] : *one) {
      const auto found = other->find(key);
      if (!is_definition_key(key) && (found == other->end() || found->second != value))
        changed.insert(key);
    }
  }
  return {changed.begin(), changed.end()};
}

}  // namespace covey::node
