#include "node/config_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "config/text.h"
#include "config/values.h"
#include "covey/error.h"
#include "node/migration_report.h"

namespace covey::tool {
namespace {

using config::KeyKind;
using config::KeyReport;

constexpr std::array key_kind_names{"wrong", "honoured", "not_carried_over", "irrelevant"};
constexpr std::array key_fate_names{"honoured", "ignored", "wrong"};

/// Tells whether a key is shown even if it has its default value. The defaults of queues, steps and
/// the like are many, and are shown only with `--all`.
bool is_always_shown(const std::string& key) {
  return key.find('.') == std::string::npos || key == "store.url" || key == "node.name" ||
         key == "node.host" || key == "node.basePort";
}

}  // namespace

ConfigReport::ConfigReport(const config::Settings& keys, const std::vector<Note>& notes)
    : keys_(keys), notes_(notes), report_(keys.report()) {}

std::size_t ConfigReport::count(KeyKind kind) const {
  return std::ranges::count(report_, kind, &KeyReport::kind);
}

std::size_t ConfigReport::warnings() const {
  return std::ranges::count(notes_, Note::Severity::warning, &Note::severity);
}

void ConfigReport::print(bool all) const {
  print_summary();
  print_keys("Wrong", KeyKind::wrong);
  print_settings(all);
  print_keys("Honoured", KeyKind::honoured);
  print_keys("Matters, but is not carried over", KeyKind::not_carried_over);
  print_irrelevant(all);
  if (!notes_.empty()) fmt::print("\nNotes\n");
  for (const Note& note : notes_) fmt::print("  {}\n", note.text);
}

void ConfigReport::print_summary() const {
  fmt::print("Summary: {} honoured, {} not carried over, {} irrelevant, {} wrong\n",
             count(KeyKind::honoured), count(KeyKind::not_carried_over), count(KeyKind::irrelevant),
             count(KeyKind::wrong));
  if (count(KeyKind::wrong) > 0) {
    fmt::print("  A node refuses to start until the wrong keys are corrected.\n");
  } else if (count(KeyKind::not_carried_over) > 0) {
    fmt::print("  A node accepts these settings, but runs without what is not carried over.\n");
  }
  if (warnings() > 0) fmt::print("  Warnings among the notes at the end: {}.\n", warnings());
}

void ConfigReport::print_settings(bool all) const {
  fmt::print("\nSettings\n");
  for (const auto& [key, value] : keys_.effective()) {
    if (!all && !keys_.has(key) && !is_always_shown(key)) continue;
    fmt::print("  {} = {}{}\n", key, config::format_value(value),
               keys_.has(key) ? "" : "  (default)");
  }
}

void ConfigReport::print_keys(const char* heading, KeyKind kind) const {
  const std::vector<KeyReport> keys = node::keys_of_kind(report_, kind);
  if (!keys.empty()) fmt::print("\n{}\n", heading);
  for (std::size_t i = 0; i < keys.size(); ++i) {
    fmt::print("  {}\n", keys[i].to_string());
    // Neighbours with the same advice share one line of it.
    const bool shared = i + 1 < keys.size() && keys[i + 1].advice == keys[i].advice;
    if (!keys[i].advice.empty() && !shared) fmt::print("    Instead: {}.\n", keys[i].advice);
  }
}

/// An installation of Sterling has thousands of these, so a large group gets a single line.
void ConfigReport::print_irrelevant(bool all) const {
  constexpr std::size_t most_listed = 50;
  const std::vector<KeyReport> keys = node::keys_of_kind(report_, KeyKind::irrelevant);
  std::map<std::pair<std::string_view, std::string_view>, std::size_t> groups;
  for (const KeyReport& key : keys) ++groups[{key.file, key.reason}];
  if (!keys.empty()) fmt::print("\nIrrelevant\n");
  for (const KeyReport& key : keys) {
    const auto group = groups.find({key.file, key.reason});
    if (group == groups.end()) continue;
    if (all || group->second <= most_listed || key.file.empty()) {
      fmt::print("  {}\n", key.to_string());
    } else {
      fmt::print("  {}: {} keys are ignored, and --all lists them: {}\n", key.file, group->second,
                 key.reason);
      groups.erase(group);
    }
  }
}

void ConfigReport::print_json() const {
  using ReportJson = nlohmann::ordered_json;
  ReportJson summary = ReportJson::object();
  for (const KeyKind kind :
       {KeyKind::honoured, KeyKind::not_carried_over, KeyKind::irrelevant, KeyKind::wrong}) {
    summary[key_kind_names.at(static_cast<std::size_t>(kind))] = count(kind);
  }
  summary["warnings"] = warnings();
  ReportJson lines = ReportJson::array();
  for (const Note& note : notes_) lines.push_back(note.text);
  ReportJson settings = ReportJson::object();
  for (const auto& entry : keys_.effective()) {
    std::visit(
        [&]<typename T>(const T& value) {
          if constexpr (!std::is_same_v<T, std::vector<HostPort>>) settings[entry.first] = value;
        },
        entry.second);
  }
  ReportJson written = ReportJson::array();
  for (const KeyReport& key : report_) {
    written.push_back({{"key", key.key},
                       {"where", key.where},
                       {"fate", key_fate_names.at(static_cast<std::size_t>(key.fate))},
                       {"kind", key_kind_names.at(static_cast<std::size_t>(key.kind()))},
                       {"reason", key.reason},
                       {"instead", key.advice}});
    if (key.kind() != KeyKind::honoured) lines.push_back(key.to_string());
  }
  const ReportJson result{
      {"summary", summary}, {"settings", settings}, {"keys", written}, {"notes", lines}};
  fmt::print("{}\n", result.dump(-1, ' ', false, ReportJson::error_handler_t::replace));
}

void ConfigReport::refuse_what_is_not_carried_over() const {
  constexpr std::size_t most_named = 10;
  const std::vector<KeyReport> lost = node::keys_of_kind(report_, KeyKind::not_carried_over);
  if (lost.empty()) return;
  std::vector<std::string> names;
  for (std::size_t i = 0; i < std::min(lost.size(), most_named); ++i) {
    names.push_back(config::excerpt(lost[i].key));
  }
  throw ConfigError(fmt::format(
      "not carried over: {}{}", config::join(names),
      lost.size() > most_named ? fmt::format(" and {} more", lost.size() - most_named) : ""));
}

}  // namespace covey::tool
