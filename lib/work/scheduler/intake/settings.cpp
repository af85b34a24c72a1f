#include "scheduler/intake/settings.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "config/settings.h"
#include "config/text.h"
#include "covey/error.h"
#include "runtime/cron.h"
#include "store/text.h"

namespace covey::intake {
namespace {

constexpr std::size_t most_sources = 100;
constexpr std::size_t longest_id = 100;
constexpr std::size_t most_schedule_document_bytes = 4096;
constexpr const char* temporary_names = "*.tmp,*.part,*.partial,*.filepart,*.crdownload,*~";

bool is_source_id(const std::string& id) {
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
  return !id.empty() && id.size() <= longest_id && std::ranges::all_of(id, fits);
}

/// Returns the ids in the keys of the form `FAMILY.ID.NAME`.
std::set<std::string> read_ids(config::Settings& keys, const std::string& family, bool shared) {
  std::set<std::string> ids;
  for (const std::string& key : keys.keys(family + ".")) {
    const std::string rest = key.substr(family.size() + 1);
    if (rest.find('.') == rest.npos || !keys.has(key)) continue;
    const std::string id = rest.substr(0, rest.rfind('.'));
    if (!is_source_id(id)) {
      keys.reject(key, fmt::format("write {}.ID.NAME, with an id of up to {} letters, digits, _ "
                                   "and -",
                                   family, longest_id));
    } else if (ids.size() == most_sources && !ids.contains(id)) {
      keys.reject(key, fmt::format("a node has at most {} {}s", most_sources, family));
    } else if (ids.insert(id).second && !shared) {
      keys.reject("store.url", fmt::format("{} {} needs a store that the nodes share and that "
                                           "outlasts them, or it would lose or repeat work; use "
                                           "SQLite or PostgreSQL",
                                           family, id));
    }
  }
  return ids;
}

/// Returns why a pattern is unlikely to match the files that its author meant, or null.
const char* pattern_fault(const std::string& pattern) {
  const auto is_like = [&](auto... forms) { return (config::matches(forms, pattern) || ...); };
  if (is_like("*/*")) return "subfolders are not searched; leave out the /";
  if (is_like("^*", "*$", "*.[*]\\\\.*"))
    return "write a shell pattern such as *.xml, not a regular expression";
  if (is_like("*[{;|\t]*", "*[ :][*].*")) return "write alternatives as *.xml,*.edi";
  if (is_like("*[*]* *[*]*"))
    return "separate alternatives with commas, or write [[:blank:]] for a blank in a name";
  if (is_like("[\"']*")) return "quotes would be part of the pattern; leave them out";
  if (is_like(".[a-zA-Z][a-zA-Z0-9][a-zA-Z0-9]", ".[a-z][a-z][a-z][a-z]"))
    return "to match the end of a name, begin with a star, as in *.xml";
  if (std::ranges::count(pattern, '[') > std::ranges::count(pattern, ']'))
    return "a [ is not closed; a comma ends the pattern even within brackets";
  return nullptr;
}

/// Reads the keys of one intake or schedule.
class SourceKeys {
 public:
  SourceKeys(config::Settings& keys, std::string prefix)
      : keys_(keys), prefix_(std::move(prefix)) {}

  IntakeSettings intake() {
    IntakeSettings intake;
    IntakeRule& rule = intake.rule;
    rule.process = required("process");
    rule.order_key = order_key();
    rule.patterns = patterns("pattern", "*");
    if (rule.patterns.empty()) reject("pattern", "it names no files");
    rule.ignored = ignored(rule.patterns);
    rule.settle = keys_.time(key("settle"), rule.settle, {}, std::chrono::days(1));
    rule.max_bytes = keys_.size(key("maxSize"), rule.max_bytes, 1, rule.max_bytes);
    rule.keep_done = keep_done();
    intake.folder = folder_path(required("folder"));
    intake.done = folder_path(text("done", intake.folder / "done"));
    intake.rejects = folder_path(text("rejects", intake.folder / "rejects"));
    if (rule.keep_done == Duration::zero() && keys_.has(key("done")))
      keys_.ignore(key("done"), "keepDone is 0, so files are deleted once they are stored");
    intake.nodes = runtime::read_node_set(keys_, key("nodes"));
    return intake;
  }

  ScheduleRule schedule() {
    ScheduleRule rule;
    rule.cron = config::join(config::split(required("cron"), " \t"), " ");
    rule.zone = text("zone", rule.zone);
    if (!rule.cron.empty()) check("cron", [&] { return runtime::CronExpression(rule.cron); });
    check("zone", [&] { return runtime::load_zone(rule.zone); });
    if (rule.zone == "localtime") reject("zone", "nodes could differ on it; name the zone");
    rule.process = required("process");
    rule.order_key = order_key();
    rule.document = keys_.text(key("document"));
    if (rule.document.size() > most_schedule_document_bytes)
      reject("document", fmt::format("the limit is {} bytes", most_schedule_document_bytes));
    const std::vector<std::string>& words = missed_words();
    const std::string missed = keys_.choice(key("missed"), words.front(), words);
    rule.missed = static_cast<Missed>(std::ranges::find(words, missed) - words.begin());
    rule.skips_overlap = keys_.choice(key("overlap"), "allow", {"allow", "skip"}) == "skip";
    if (rule.skips_overlap && rule.missed == Missed::all) {
      reject("missed",
             "overlap=skip would skip all but one of them; set orderKey instead, so that "
             "they run one after another");
    }
    return rule;
  }

 private:
  std::string key(const char* name) const { return prefix_ + name; }
  void reject(const char* name, const std::string& reason) { keys_.reject(key(name), reason); }

  template <typename Check>
  void check(const char* name, Check test) {
    try {
      test();
    } catch (const ConfigError& error) {
      reject(name, error.what());
    }
  }

  std::string text(const char* name, const std::string& fallback = {}) {
    std::string value = keys_.text_without_remark(key(name), fallback);
    if (!keys_.has(key(name))) return value;
    if (value.size() > store::max_name_bytes || !store::is_text(value))
      reject(name, fmt::format("it must be UTF-8 text of up to {} bytes", store::max_name_bytes));
    if (value.starts_with('"') || value.starts_with('\''))
      reject(name, "quotes would be part of the value; leave them out");
    return value;
  }

  std::string order_key() {
    std::string value = text("orderKey");
    if (value.find('{') != value.npos)
      reject("orderKey", "nothing is filled into braces here; all instances get this one key");
    return value;
  }

  std::string required(const char* name) {
    std::string value = text(name);
    if (value.empty()) reject(name, "it must be set");
    return value;
  }

  std::vector<std::string> patterns(const char* name, const char* fallback) {
    std::vector<std::string> all = config::split(text(name, fallback), ",");
    for (const std::string& each : all) {
      if (const char* fault = pattern_fault(each)) reject(name, fault);
    }
    return all;
  }

  /// A pattern such as `*.tmp` asks for names that the default would leave out.
  std::vector<std::string> ignored(const std::vector<std::string>& wanted) {
    std::vector<std::string> all = patterns("ignore", temporary_names);
    if (all == std::vector<std::string>{"none"}) return {};
    if (keys_.has(key("ignore"))) return all;
    std::erase_if(all, [&](const std::string& each) {
      return std::ranges::any_of(
          wanted, [&](const std::string& one) { return config::matches(each.c_str(), one); });
    });
    return all;
  }

  std::optional<Duration> keep_done() {
    if (config::trim(keys_.text(key("keepDone"), "forever")) == "forever") return std::nullopt;
    return keys_.time(key("keepDone"), {}, {}, std::chrono::years(100));
  }

  static Path folder_path(const std::string& text) {
    std::error_code ignored;
    const Path path = std::filesystem::absolute(text, ignored).lexically_normal();
    return path.has_filename() ? path : path.parent_path();
  }

  config::Settings& keys_;
  const std::string prefix_;
};

void check_folders(config::Settings& keys, const Settings& settings) {
  for (const auto& [id, one] : settings.intakes) {
    const auto reject = [&, &own = id](const char* name, const std::string& reason) {
      keys.reject(fmt::format("intake.{}.{}", own, name), reason);
    };
    for (const auto& [other_id, other] : settings.intakes) {
      if (one.folder.empty() || other.folder.empty()) continue;
      const std::string watched = fmt::format("intake {} takes files from there", other_id);
      if (one.done == other.folder) reject("done", watched);
      if (one.rejects == other.folder) reject("rejects", watched);
      const bool meet =
          one.nodes.empty() || other.nodes.empty() || one.nodes.may_overlap(other.nodes);
      if (id <= other_id || !meet) continue;
      if (one.folder == other.folder && one.rule.patterns == other.rule.patterns &&
          one.rule.ignored == other.rule.ignored)
        reject("folder", watched + ", with the same pattern");
      if (one.done == other.done && one.rule.keep_done != other.rule.keep_done) {
        reject("keepDone", fmt::format("intake {} keeps the same folder for another time; give "
                                       "each its own .done",
                                       other_id));
      }
    }
  }
}

}  // namespace

bool IntakeRule::matches(const std::string& name) const {
  const auto fits = [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), name.c_str(), FNM_PERIOD) == 0;
  };
  return std::ranges::any_of(patterns, fits) && std::ranges::none_of(ignored, fits);
}

const std::vector<std::string>& missed_words() {
  static const std::vector<std::string> words{"once", "skip", "all"};
  return words;
}

Settings read_settings(config::Settings& keys, bool shared_store) {
  Settings settings;
  for (const std::string& id : read_ids(keys, "intake", shared_store))
    settings.intakes[id] = SourceKeys(keys, "intake." + id + ".").intake();
  for (const std::string& id : read_ids(keys, "schedule", shared_store))
    settings.schedules[id] = SourceKeys(keys, "schedule." + id + ".").schedule();
  check_folders(keys, settings);
  return settings;
}

}  // namespace covey::intake
