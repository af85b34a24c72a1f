#include "node/live_settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "config/foreign_keys.h"
#include "config/text.h"
#include "config/values.h"
#include "node/configuration.h"

namespace covey::node {
namespace {

bool is_throttling_key(const std::string& key) {
  return key.starts_with("jppf.node.throttling.") || key == "node.memoryLimit";
}

bool is_definition_key(const std::string& key) {
  return key.starts_with("step.") || key.starts_with("service.") || key.starts_with("limit.") ||
         key.starts_with("intake.") || key.starts_with("schedule.") || key == "store.archive" ||
         (key.starts_with("process.") && key != "process.maxInterruptions");
}

/// An operator may write a key as any of Sterling's or JPPF's files have it.
std::string own_name(const std::string& key) {
  const std::string setting = config::setting_named(key);
  return setting.empty() ? config::without_file_prefix(key) : setting;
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
  const std::string name = own_name(key);
  // Peers must compare loads in the same way, so `DistributionOnWeight` changes only
  // with a restart.
  return is_throttling_key(name) || (tunable.contains(name) && name != "DistributionOnWeight");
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
    changed.push_back({own_name(key), std::string(config::trim(value))});
  }
  properties.insert(properties.end(), changed.begin(), changed.end());
  config::Settings keys(std::move(properties));

  Tuning tuning{read_tuning(keys, catalog)};
  const throttling::Settings throttling = throttling::read_settings(keys);
  for (const config::Property& property : changed) {
    const std::string& key = property.key;
    if (is_throttling_key(key) && keys.effective().contains(key)) {
      tuning.throttling = throttling;
    } else if (is_throttling_key(key) || !can_change(key)) {
      throw ConfigError(
          fmt::format("{} is no setting that can change while a node runs", config::excerpt(key)));
    }
  }
  for (const config::KeyReport& key : keys.report()) {
    // Only some keys were read here, and the others have passed the check at the node's start.
    if (key.fate != config::KeyFate::wrong || key.code == config::KeyReason::unknown) continue;
    throw ConfigError(key.key + " is wrong: " + key.reason);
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
      if (found != other->end() && found->second == value) continue;
      // Another product's key is named by the setting that it gives, if it gives one.
      const bool foreign = own_name(key) != key || (!keys.effective().contains(key) &&
                                                    config::find_foreign_key(key) != nullptr);
      if (!is_definition_key(key) && !foreign) changed.insert(key);
    }
  }
  return {changed.begin(), changed.end()};
}

}  // namespace covey::node
