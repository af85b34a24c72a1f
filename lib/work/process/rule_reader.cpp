#include "process/rule_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <set>

#include "config/text.h"
#include "process/step_reader.h"
#include "store/cluster_settings.h"

namespace covey::process {
namespace {

constexpr std::size_t longest_limit_name = 256;
constexpr std::size_t most_limits_per_step = 8;
constexpr std::int64_t longest_period_ms = std::int64_t{366} * 86'400'000;

/// Takes a leading number off the text. Without one, the result is `fallback`.
std::int64_t take_number(std::string_view& text, std::int64_t fallback) {
  const char* const end = std::from_chars(text.data(), text.data() + text.size(), fallback).ptr;
  text.remove_prefix(end - text.data());
  return fallback;
}

class LimitReader {
 public:
  LimitReader(config::Settings& keys, Catalog& catalog) : keys_(keys), catalog_(catalog) {}

  void read() {
    for (const std::string& key : keys_.keys("limit.")) read_shared(key);
    for (const std::string& key : keys_.keys("step.")) {
      if (key.ends_with(".concurrency") || key.ends_with(".rate") || key.ends_with(".limit"))
        read_step(key);
    }
    for (const std::string& name : shared_) {
      if (used_.contains(name)) continue;
      for (const std::string& key : keys_.keys("limit." + name + "."))
        keys_.reject(key,
                     fmt::format("no step is under this limit; set step.NAME.limit = {}", name));
    }
  }

 private:
  /// Returns whether the keys give a limit.
  bool declare(const std::string& name, const std::string& prefix) {
    store::Limit limit{keys_.integer(prefix + "concurrency", 0, 1, most_in_limit)};
    if (const std::string rate = keys_.text(prefix + "rate"); !rate.empty()) {
      try {
        limit.rate = parse_rate(rate);
      } catch (const ConfigError& error) {
        keys_.reject(prefix + "rate", error.what());
      }
    }
    if (limit == store::Limit()) return false;
    if (keys_.text("store.url") == "memory") {
      keys_.reject(prefix + (limit.concurrency != 0 ? "concurrency" : "rate"),
                   "a limit holds over all nodes, so they must share a store; store.url is memory");
    }
    catalog_.rules[store::limit_rule][name] = store::encode(limit);
    return true;
  }

  bool check_name(const std::string& key, const std::string& name) {
    check_storable(keys_, key, name);
    if (name.size() <= longest_limit_name && name.find('\n') == name.npos) return true;
    keys_.reject(key, fmt::format("with a limit, a name is one line of at most {} bytes",
                                  longest_limit_name));
    return false;
  }

  void read_shared(const std::string& key) {
    const std::string name = subject_of(key);
    if (name.empty() || !check_name(key, name)) return;
    if (name.starts_with(store::step_limit_prefix) || name.starts_with(store::process_limit_prefix))
      return keys_.reject(key, "a limit's name cannot begin with step. or process.");
    if (declare(name, "limit." + name + ".")) shared_.insert(name);
  }

  /// Returns null if no step or participant has the name.
  std::optional<StepDefinition> find_step(const std::string& name) const {
    for (const auto& [process_name, process] : catalog_) {
      for (const StepDefinition& step : process.steps) {
        if (step.name == name) return step;
        if (step.on_fault && step.on_fault->name == name) return *step.on_fault;
      }
    }
    StepDefinition step = catalog_.participant(name);
    return step.is_available() ? std::optional(std::move(step)) : std::nullopt;
  }

  void read_step(const std::string& key) {
    const std::string name = subject_of(key);
    if (name.empty() || !keys_.has(key) || !check_name(key, name)) return;
    const std::optional<StepDefinition> step = find_step(name);
    if (!step) return keys_.reject(key, "there is no such step, so nothing would be limited");
    if (step->is_quick()) return keys_.reject(key, "this step calls nothing outside Covey");
    std::set<std::string> limits;
    const std::string own = std::string(store::step_limit_prefix) + name;
    if (declare(own, own + ".")) limits.insert(own);
    for (const std::string& shared : config::split(keys_.text(own + ".limit"), ",")) {
      if (!shared_.contains(shared)) {
        keys_.reject(own + ".limit",
                     fmt::format("neither limit.{0}.concurrency nor limit.{0}.rate is set",
                                 config::excerpt(shared)));
      }
      used_.insert(shared);
      limits.insert(shared);
    }
    if (limits.size() > most_limits_per_step)
      keys_.reject(own + ".limit",
                   fmt::format("a step has at most {} limits", most_limits_per_step));
    catalog_.rules[store::step_limits_rule][name] =
        config::join({limits.begin(), limits.end()}, "\n");
  }

  config::Settings& keys_;
  Catalog& catalog_;
  std::set<std::string> shared_;
  std::set<std::string> used_;
};

void read_archive(config::Settings& keys, const std::string& key, const std::string& process,
                  Catalog& catalog) {
  const std::string folder = keys.text_without_remark(key);
  if (!folder.empty())
    catalog.rules[store::archive_rule][process] = std::filesystem::absolute(folder);
}

void read_keeping(config::Settings& keys, const std::string& process, Catalog& catalog) {
  const auto [entry, is_new] = catalog.keeping.try_emplace(process);
  if (!is_new) return;
  Keeping& keeping = entry->second;
  const std::string prefix = "process." + process + ".";
  read_archive(keys, prefix + "archive", process, catalog);
  keeping.input_bytes = keys.size(prefix + "keepInputs", keeping.input_bytes);
  if (!keys.has(prefix + "keepFinished")) return;
  keeping.finished = std::chrono::floor<std::chrono::milliseconds>(
      keys.time(prefix + "keepFinished", std::chrono::days(7), std::chrono::seconds(1),
                std::chrono::years(100)));
  catalog.rules[store::keep_finished_rule][process] = store::format_span(*keeping.finished);
}

}  // namespace

store::Rate parse_rate(std::string_view text) {
  static const std::map<std::string, std::int64_t, std::less<>> units{
      {"ms", 1},           {"s", 1000},       {"sec", 1000},      {"second", 1000},
      {"m", 60'000},       {"min", 60'000},   {"minute", 60'000}, {"h", 3'600'000},
      {"hour", 3'600'000}, {"d", 86'400'000}, {"day", 86'400'000}};
  const std::string plain = config::lower(config::without_spaces(text.substr(0, text.find('#'))));
  std::string_view rest = plain;
  const std::int64_t count = take_number(rest, 0);
  if (count >= 1 && count <= most_in_limit && rest.starts_with('/')) {
    rest.remove_prefix(1);
    const std::int64_t times = take_number(rest, 1);
    const auto unit = units.find(rest);
    if (unit != units.end() && times >= 1 && times <= longest_period_ms / unit->second)
      return {count, times * unit->second};
  }
  throw ConfigError(fmt::format(
      "a rate is a whole number of starts and their period, such as 10/s, 600/m or 5/30s, not '{}'",
      config::excerpt(text)));
}

void read_rules(config::Settings& keys, Catalog& catalog) {
  for (const char* kind :
       {store::limit_rule, store::step_limits_rule, store::archive_rule, store::keep_finished_rule})
    catalog.rules[kind];
  LimitReader(keys, catalog).read();
  read_archive(keys, "store.archive", "", catalog);
  // Reading the keys that are not written too lets a misspelt one be recognised.
  for (const auto& [name, process] : catalog) read_keeping(keys, name, catalog);
  for (const std::string& key : keys.keys("process.")) {
    if (is_keeping_key(key)) read_keeping(keys, subject_of(key), catalog);
  }
}

bool is_keeping_key(const std::string& key) {
  return !subject_of(key).empty() && (key.ends_with(".keepFinished") ||
                                      key.ends_with(".keepInputs") || key.ends_with(".archive"));
}

}  // namespace covey::process
