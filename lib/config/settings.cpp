#include "config/settings.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <filesystem>

#include "config/foreign_keys.h"
#include "config/sources.h"
#include "config/text.h"
#include "config/values.h"
#include "covey/error.h"

namespace covey::config {
namespace {

std::string typed_text(const Attribute& row, std::string text) {
  // Sterling's files spell booleans this way too. A stack may not, since JGroups reads both
  // spellings as false.
  if (row.type == AttributeType::boolean && lower(text) == "y") return "true";
  if (row.type == AttributeType::boolean && lower(text) == "n") return "false";
  const bool plain_number =
      row.type == AttributeType::integer || row.type == AttributeType::decimal;
  if (plain_number && text.ends_with('%')) text.pop_back();
  return text;
}

/// A line that was copied from a template would make `&NODE_NAME;` a name, a path or a token.
void refuse_template_name(const std::string& value) {
  static const RE2 name("&[A-Z][A-Z0-9_.]*;");
  if (RE2::FullMatch(value, name)) {
    throw ConfigError("only a .in template fills in &NAME;, so write the value");
  }
}

std::int64_t whole_milliseconds(Duration duration) {
  return std::chrono::duration_cast<std::chrono::milliseconds>(duration).count();
}

}  // namespace

Settings Settings::load(const std::vector<std::string>& paths, const Variables& defines) {
  Sources sources = read_sources(paths, defines);
  return Settings(std::move(sources.properties), std::move(sources.remarks));
}

Settings::Settings(std::vector<Property> properties, std::vector<Remark> remarks)
    : properties_(std::move(properties)), remarks_(std::move(remarks)) {
  for (std::size_t i = 0; i < properties_.size(); ++i) {
    const Property& property = properties_[i];
    // A key that stands for another is still a `${variable}` under its own name.
    if (property.origin != Origin::sandbox) winners_[without_file_prefix(property.key)] = i;
    if (!property.setting.empty()) winners_[property.setting] = i;
  }
  expander_ = KeyExpander(written());
  choose_dynamic_stacks();
  if (find(waiver_key) != nullptr) waived_ = split(text(waiver_key), ", \t");
}

void Settings::choose_dynamic_stacks() {
  if (keys(dynamic_prefix).empty()) return;
  const bool enabled = boolean("dynamic.cluster.enable", false);
  for (const std::string key : {"property_string", "distribution_property_string"}) {
    const std::string variant = dynamic_prefix + key;
    if (!has(variant)) continue;
    if (!enabled) {
      ignore(variant, "dynamic.cluster.enable is not true");
    } else if (has(key) && find(key)->file.empty()) {
      verdicts_[variant] = {KeyFate::ignored, "overridden by -D " + key, KeyReason::overridden};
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
  if (!property) return false;
  if (!property->fault.empty()) return true;
  if (property->value.empty()) return false;
  try {
    // The value may become empty only through a variable whose default is empty.
    const std::string& value = property->value;
    return !value.starts_with("${") || !value.ends_with(":}") ||
           !expander_.fill(key, value).empty();
  } catch (const ConfigError&) {
    return true;
  }
}

std::vector<std::string> Settings::keys(const std::string& prefix) const {
  std::vector<std::string> found;
  for (auto at = winners_.lower_bound(prefix);
       at != winners_.end() && at->first.starts_with(prefix); ++at) {
    found.push_back(at->first);
  }
  return found;
}

std::set<std::string> Settings::files() const {
  std::set<std::string> all = expander_.files();
  for (const Property& property : properties_) {
    if (!property.file.empty()) all.insert(property.file);
  }
  return all;
}

Variables Settings::written() const {
  Variables all;
  for (const auto& [key, index] : winners_) all[key] = properties_[index].value;
  return all;
}

Variables Settings::variables() const {
  Variables all;
  for (const auto& [key, value] : written()) {
    try {
      all[key] = expander_.fill(key, value);
    } catch (const ConfigError&) {  // NOLINT(bugprone-empty-catch): only its reader reports it
    }
  }
  return all;
}

void Settings::check_variable(const std::string& key) {
  try {
    if (has(key)) expander_.value(key);
  } catch (const ConfigError& error) {
    reject(key, error.what());
  }
}

Attributes::Value Settings::parse(const Attribute& row, const Property& property, Form form) {
  if (!property.fault.empty()) throw ConfigError(property.fault);
  const std::string& written = property.value;
  refuse_template_name(written);
  if (form != Form::verbatim) refuse_script(written);
  if (row.type == AttributeType::text && row.choices.empty()) {
    Verdict& verdict = verdicts_[row.name];
    if (verdict.fate == KeyFate::honoured && written.find(" #") != std::string::npos) {
      verdict.reason = "'#' and what follows are part of the text; a remark needs its own line";
    }
    return form == Form::verbatim ? written : expander_.fill(row.name, written);
  }
  const std::string text(trim(written.substr(0, written.find_first_of("#!"))));
  const std::string filled = expander_.fill(row.name, text);
  if (form == Form::with_unit) require_unit(filled);
  return parse_value(row, typed_text(row, filled));
}

Attributes::Value Settings::read(const Attribute& row, Attributes::Value fallback, Form form) {
  Attributes::Value value = std::move(fallback);
  verdicts_.try_emplace(row.name, Verdict{KeyFate::honoured});
  try {
    if (has(row.name)) value = parse(row, *find(row.name), form);
  } catch (const ConfigError& error) {
    reject(row.name, error.what());
  }
  Attributes::Value& shown = effective_[row.name] = value;
  if (auto* text = std::get_if<std::string>(&shown); text && !text->empty()) {
    *text = names_a_secret(row.name) ? std::string(mask) : mask_passwords(*text);
    const std::string& whole = std::get<std::string>(value);
    if (*text != whole && form == Form::filled) note_secret(row.name, whole, *text);
  }
  return value;
}

std::string Settings::text(const std::string& key, const std::string& fallback) {
  return choice(key, fallback, {});
}

std::string Settings::text_without_remark(const std::string& key, const std::string& fallback) {
  std::string value(trim(text(key, fallback)));
  if (has(key) && find_remark(value) != value.npos) reject(key, "a remark needs a line of its own");
  return value;
}

std::string Settings::verbatim(const std::string& key, const std::string& fallback) {
  return std::get<std::string>(read({.name = key}, fallback, Form::verbatim));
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
  return read_duration(key, fallback, min, max, Form::filled);
}

Duration Settings::time(const std::string& key, Duration fallback, Duration min, Duration max) {
  return read_duration(key, fallback, min, max, Form::with_unit);
}

Duration Settings::read_duration(const std::string& key, Duration fallback, Duration min,
                                 Duration max, Form form) {
  const Attribute row{.name = key,
                      .type = AttributeType::duration,
                      .min = double(whole_milliseconds(min)),
                      .max = double(whole_milliseconds(max))};
  return std::chrono::milliseconds(
      std::get<std::int64_t>(read(row, whole_milliseconds(fallback), form)));
}

void Settings::conceal(const std::string& key) {
  effective_[key] = std::string(mask);
  if (!has(key)) return;
  try {
    note_secret(key, expander_.value(key));
  } catch (const ConfigError& error) {
    reject(key, error.what());
  }
}

void Settings::note_secret(const std::string& name, const std::string& secret,
                           const std::string& shown) {
  for (const std::string& variable : expander_.environment_behind(name)) {
    const std::string value = find_variable(variable, {}).value_or("");
    // A URL's host may come from a variable too, and is no secret.
    if (value.empty() || secret.find(value) == std::string::npos) continue;
    // Nor is a folder, such as the one that is put into a step's PATH.
    std::error_code absent;
    const bool folder = value.starts_with('/') && std::filesystem::is_directory(value, absent);
    if (names_a_secret(variable) || (shown.find(value) == std::string::npos && !folder)) {
      secret_variables_.insert(variable);
    }
  }
}

void Settings::reject(const std::string& key, const std::string& reason) {
  Verdict& verdict = verdicts_[key];
  if (verdict.fate != KeyFate::wrong) verdict = {KeyFate::wrong, reason};
}

void Settings::reject_if_blank(const std::string& key) {
  const Property* property = find(key);
  if (property && !has(key)) reject(key, "it is empty; give it a value, or leave it out");
}

void Settings::ignore(const std::string& key, const std::string& reason) {
  Verdict& verdict = verdicts_[key];
  if (verdict.fate != KeyFate::wrong) verdict = {KeyFate::ignored, reason};
}

void Settings::check() const {
  std::vector<std::string> faults;
  for (const KeyReport& key : report()) {
    if (key.fate == KeyFate::wrong) faults.push_back(key.to_string());
  }
  if (!faults.empty()) throw ConfigError(join(faults, "\n"));
}

}  // namespace covey::config
