#include "config/settings.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"
#include "config/values.h"
#include "config/written_stack.h"
#include "covey/error.h"

namespace covey::config {
namespace {

constexpr std::string_view dynamic_prefix = "dynamic.cluster.";

std::string without_file_prefix(const std::string& key) {
  for (const std::string_view prefix : {"noapp.", "jgroups_cluster."}) {
    if (key.starts_with(prefix)) return key.substr(prefix.size());
  }
  // The keys of yfs.properties begin with "yfs." themselves.
  return key.starts_with("yfs.yfs.") ? key.substr(4) : key;
}

std::string typed_text(const Attribute& row, const std::string& value, const Settings& settings) {
  std::string text(trim(value.substr(0, value.find_first_of("#!"))));
  if (text.find("${") != std::string::npos) {
    const Expansion expansion = expand_variables(text, settings.variables());
    if (!expansion.unset.empty()) throw ConfigError(expansion.unset + " is not set");
    text = expansion.text;
  }
  // Sterling's files write these. A stack may not, since JGroups reads both as false.
  if (row.type == AttributeType::boolean && lower(text) == "y") return "true";
  if (row.type == AttributeType::boolean && lower(text) == "n") return "false";
  const bool plain_number =
      row.type == AttributeType::integer || row.type == AttributeType::decimal;
  if (plain_number && text.ends_with('%')) text.pop_back();
  return text;
}

/// Left in, a template's `&NAME;` would pass for a name, a path or a host.
void require_filled(const Property& property) {
  if (!property.file.ends_with(".in")) return;
  const std::string_view value = property.value;
  for (std::size_t sign = 0; (sign = value.find('&', sign)) != std::string_view::npos; ++sign) {
    const std::size_t end =
        value.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.", sign + 1);
    if (end == std::string_view::npos || end == sign + 1 || value[end] != ';') continue;
    throw ConfigError(fmt::format("{} is not set in the sandbox.cfg beside this template",
                                  excerpt(value.substr(sign, end + 1 - sign))));
  }
}

std::int64_t whole_milliseconds(Duration duration) {
  return std::chrono::duration_cast<std::chrono::milliseconds>(duration).count();
}

}  // namespace

std::string KeyReport::to_string() const {
  constexpr const char* fates[] = {"honoured", "ignored", "wrong"};
  return fmt::format("{}: {} is {}{}{}", where, excerpt(key), fates[static_cast<int>(fate)],
                     reason.empty() ? "" : ": ", reason);
}

Settings Settings::load(const std::vector<std::string>& paths, const Variables& defines) {
  std::vector<Property> properties;
  for (const std::string& path : paths) {
    std::ranges::move(read_properties(path), std::back_inserter(properties));
  }
  for (const auto& [key, value] : defines) properties.push_back({key, value});
  return Settings(std::move(properties));
}

Settings::Settings(std::vector<Property> properties) : properties_(std::move(properties)) {
  for (std::size_t i = 0; i < properties_.size(); ++i) {
    winners_[without_file_prefix(properties_[i].key)] = i;
  }
  choose_dynamic_stacks();
  for (const char* key : {"lock.protocolStack", "dynamic.cluster.lock.protocolStack",
                          "lock_protocolStack", "dynamic.cluster.lock_protocolStack"}) {
    ignore(key, "locks are kept in the store and need no channel");
  }
}

void Settings::choose_dynamic_stacks() {
  if (keys(std::string(dynamic_prefix)).empty()) return;
  const bool enabled = boolean("dynamic.cluster.enable", false);
  for (const std::string key : {"property_string", "distribution_property_string"}) {
    const std::string variant = std::string(dynamic_prefix) + key;
    if (!has(variant)) continue;
    if (!enabled) {
      ignore(variant, "dynamic.cluster.enable is not true");
    } else if (has(key) && find(key)->file.empty()) {
      ignore(variant, "overridden by -D " + key);
    } else {
      winners_[key] = winners_[variant];
    }
  }
}

const Property* Settings::find(const std::string& key) const {
  const auto found = winners_.find(key);
  return found == winners_.end() ? nullptr : &properties_[found->second];
}

bool Settings::has(const std::string& key) const {
  const Property* property = find(key);
  return property && !property->value.empty();
}

std::vector<std::string> Settings::keys(const std::string& prefix) const {
  std::vector<std::string> found;
  for (auto at = winners_.lower_bound(prefix);
       at != winners_.end() && at->first.starts_with(prefix); ++at) {
    found.push_back(at->first);
  }
  return found;
}

Variables Settings::variables() const {
  Variables all;
  for (const auto& [key, index] : winners_) all[key] = properties_[index].value;
  return all;
}

Attributes::Value Settings::read(const Attribute& row, Attributes::Value fallback) {
  Attributes::Value value = std::move(fallback);
  verdicts_.try_emplace(row.name, Verdict{KeyFate::honoured});
  if (has(row.name)) {
    const std::string& written = find(row.name)->value;
    try {
      require_filled(*find(row.name));
      const bool verbatim = row.type == AttributeType::text && row.choices.empty();
      Verdict& verdict = verdicts_[row.name];
      if (verbatim && verdict.fate == KeyFate::honoured &&
          written.find(" #") != std::string::npos) {
        verdict.reason = "'#' and what follows are part of the text; a remark needs its own line";
      }
      value = verbatim ? written : parse_value(row, typed_text(row, written, *this));
    } catch (const ConfigError& error) {
      reject(row.name, error.what());
    }
  }
  Attributes::Value& shown = effective_[row.name] = value;
  if (auto* text = std::get_if<std::string>(&shown); text && !text->empty()) {
    *text = names_a_secret(row.name) ? std::string(mask) : mask_passwords(*text);
  }
  return value;
}

std::string Settings::text(const std::string& key, const std::string& fallback) {
  return choice(key, fallback, {});
}

std::string Settings::choice(const std::string& key, const std::string& fallback,
                             const std::vector<std::string>& choices) {
  return std::get<std::string>(read({.name = key, .choices = choices}, fallback));
}

bool Settings::boolean(const std::string& key, bool fallback) {
  return std::get<bool>(read({key, AttributeType::boolean}, fallback));
}

std::int64_t Settings::integer(const std::string& key, std::int64_t fallback, std::int64_t min,
                               std::int64_t max) {
  const Attribute row{key, AttributeType::integer, {}, {}, double(min), double(max)};
  return std::get<std::int64_t>(read(row, fallback));
}

double Settings::decimal(const std::string& key, double fallback, double min, double max) {
  return std::get<double>(read({key, AttributeType::decimal, {}, {}, min, max}, fallback));
}

std::int64_t Settings::size(const std::string& key, std::int64_t fallback, std::int64_t min,
                            std::int64_t max) {
  const Attribute row{key, AttributeType::size, {}, {}, double(min), double(max)};
  return std::get<std::int64_t>(read(row, fallback));
}

Duration Settings::duration(const std::string& key, Duration fallback, Duration min, Duration max) {
  const Attribute row{.name = key,
                      .type = AttributeType::duration,
                      .min = double(whole_milliseconds(min)),
                      .max = double(whole_milliseconds(max))};
  return std::chrono::milliseconds(std::get<std::int64_t>(read(row, whole_milliseconds(fallback))));
}

void Settings::reject(const std::string& key, const std::string& reason) {
  Verdict& verdict = verdicts_[key];
  if (verdict.fate != KeyFate::wrong) verdict = {KeyFate::wrong, reason};
}

void Settings::ignore(const std::string& key, const std::string& reason) {
  Verdict& verdict = verdicts_[key];
  if (verdict.fate != KeyFate::wrong) verdict = {KeyFate::ignored, reason};
}

void Settings::check() const {
  const auto is_wrong = [](const auto& entry) { return entry.second.fate == KeyFate::wrong; };
  if (std::ranges::none_of(verdicts_, is_wrong)) return;
  std::vector<std::string> faults;
  for (const KeyReport& key : report()) {
    if (key.fate == KeyFate::wrong) faults.push_back(key.to_string());
  }
  throw ConfigError(join(faults, "\n"));
}

Settings::Verdict Settings::verdict_on_unread(const std::string& key,
                                              const std::vector<std::string>& known,
                                              const std::vector<std::string>& variables) const {
  if (std::ranges::binary_search(variables, key) || key.starts_with("jgroups.")) {
    return {KeyFate::honoured, "as a variable"};
  }
  const std::string meant = closest(key, known);
  return {KeyFate::ignored,
          meant.empty() ? "Covey has no such setting"
                        : fmt::format("Covey has no such setting; did you mean {}?", meant)};
}

std::vector<KeyReport> Settings::report() const {
  std::vector<std::string> unwritten, variables;
  for (const auto& [key, value] : effective_) {
    if (!has(key)) {
      unwritten.push_back(key);
      continue;
    }
    const std::string& written = find(key)->value;
    std::ranges::move(key.ends_with("property_string")
                          ? variables_named_by_stack(written, this->variables())
                          : variables_named_in(written),
                      std::back_inserter(variables));
  }
  std::ranges::sort(variables);

  std::vector<KeyReport> reports;
  for (const Property& property : properties_) {
    std::string key = without_file_prefix(property.key);
    if (key.starts_with(dynamic_prefix) && find(key.substr(dynamic_prefix.size())) == &property) {
      key.erase(0, dynamic_prefix.size());
    }
    const auto given = verdicts_.find(key);
    const Verdict verdict =
        find(key) != &property ? Verdict{KeyFate::ignored, "overridden at " + find(key)->where()}
        : given != verdicts_.end() ? given->second
                                   : verdict_on_unread(key, unwritten, variables);
    reports.push_back({property.key, property.where(), verdict.fate, verdict.reason});
  }
  for (const auto& [key, verdict] : verdicts_) {
    if (verdict.fate == KeyFate::wrong && !find(key)) {
      reports.push_back({key, "default", verdict.fate, verdict.reason});
    }
  }
  return reports;
}

}  // namespace covey::config
