#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "client/display.h"
#include "client/submission.h"
#include "client/times.h"

namespace covey::tool {
namespace {

class Submit : public Command {
 public:
  std::vector<Option> options() override {
    return node_.with_options({
        {"PROCESS", &process_, "The process to run", true},
        {"FILE", &paths_, "A document; - is standard input", true},
        {"--wait", &wait_, "Return once all have ended; exit with 1 if any did not complete"},
        {"--key", &key_, "Store nothing if the process has had this key and content"},
        {"--key-by-name", &key_by_name_, "Use each file's name, without its folder, as its key"},
        {"--if-changed", &if_changed_, "For a known key with other content: refuse, or run"},
        {"--order-key", &given_["order_key"],
         "Run them one by one, after all earlier instances with this key"},
        {"--attribute", &given_["attribute"],
         "NAME=VALUE, by which they can be found; may be repeated"},
        {"--delay", &given_["delay"], "Start after this time, such as 3d"},
        {"--at", &given_["at"], "Start at this time, such as '2030-01-31 08:00'"},
        {"--patience", &patience_, "How long to wait for a full queue or a busy node, up to 5m"},
        {"--json", &json_, "Print JSON"},
    });
  }

  int run() override {
    choose_keys();
    const std::int64_t patience = option_milliseconds("--patience", patience_);
    if (patience > 300'000) throw ConfigError("--patience is at most 5m");
    if (if_changed_ != "run" && if_changed_ != "refuse")
      throw ConfigError("--if-changed is run or refuse");
    try {
      submit_files(node_, process_, files_, {patience, if_changed_ == "run", parameters()});
      warn();
      if (wait_) await();
    } catch (const Error&) {
      report_cut_short();
      throw;
    }
    report();
    const auto succeeded = [&](const SubmittedFile& file) {
      return !file.refused && (!wait_ || file.state == "completed");
    };
    return std::ranges::all_of(files_, succeeded) ? 0 : 1;
  }

 private:
  Query parameters() const {
    Query query;
    for (const auto& [name, values] : given_) {
      for (std::string value : values) {
        if (name == "delay") value = std::to_string(option_milliseconds("--delay", value));
        if (name == "at") value = std::to_string(option_time("--at", value));
        query.emplace(name, std::move(value));
      }
    }
    return query;
  }

  void choose_keys() {
    if (!key_.empty() && (paths_.size() > 1 || key_by_name_)) {
      throw ConfigError("--key names one document; for several, use --key-by-name alone");
    }
    if (std::ranges::count(paths_, "-") > (key_by_name_ ? 0 : 1)) {
      throw ConfigError("standard input can be read once, and has no name for --key-by-name");
    }
    std::map<std::string, std::string> named;
    for (const std::string& path : paths_) {
      const std::string key = key_by_name_ ? std::filesystem::path(path).filename().string() : key_;
      if (key_by_name_ && named.emplace(key, path).first->second != path) {
        throw ConfigError(printable(fmt::format("{} and {} would share a key", named[key], path)));
      }
      files_.push_back({path, key});
    }
  }

  /// This comes before the wait, which may last as long as the warning's cause.
  void warn() const {
    std::set<std::string> told{""};
    for (const SubmittedFile& file : files_) {
      if (told.insert(file.warning).second)
        fmt::print(stderr, "covey: warning: {}\n", printable(file.warning));
    }
  }

  void await() {
    const bool watched = isatty(STDERR_FILENO) != 0;
    std::vector<SubmittedFile*> pending;
    pending.reserve(files_.size());
    for (SubmittedFile& file : files_) {
      if (!file.refused) pending.push_back(&file);
    }
    await_files(node_, pending, [&](std::size_t ended) {
      if (watched) fmt::print(stderr, "{} of {} have ended\r", ended, pending.size());
      return true;
    });
    if (watched) fmt::print(stderr, "\x1b[K");
  }

  /// Tells what was stored before an error, so that only the rest need be sent again.
  void report_cut_short() {
    const std::size_t all = files_.size();
    std::erase_if(files_, [](const SubmittedFile& file) { return file.id == 0 && !file.refused; });
    if (files_.empty()) return;
    report();
    const bool refusals = std::ranges::any_of(files_, &SubmittedFile::refused);
    fmt::print(stderr, "covey: the first {} of {} files were stored{}\n", files_.size(), all,
               refusals ? " or refused" : "");
  }

  static std::string complaint(const SubmittedFile& file) {
    if (file.refused) {
      return fmt::format(
          "{} is refused: its key '{}' belongs to {}, which has other content; "
          "--if-changed run starts a new instance",
          file.path, file.key,
          file.key_owner != 0 ? fmt::format("instance {}", file.key_owner) : "another file");
    }
    if (file.state.empty() || file.state == "completed") return {};
    return fmt::format("instance {} ({}) is {}{}{}", file.id, file.path, file.state,
                       file.error.empty() ? "" : ": ", file.error);
  }

  void report() const {
    std::vector<TableRow> rows{wait_ ? TableRow{"ID", "STATE", "NODE", "FILE"}
                                     : TableRow{"ID", "STATE", "FILE"}};
    Json instances = Json::array();
    for (const SubmittedFile& file : files_) {
      const std::string receipt = file.refused     ? "refused"
                                  : file.duplicate ? "duplicate"
                                                   : "stored";
      const std::string state = file.state.empty() ? receipt : file.state;
      instances.push_back({{"id", file.id},
                           {"label", label_of(file.path)},
                           {"duplicate", file.duplicate},
                           {"state", state},
                           {"node", file.node},
                           {"error", file.error},
                           {"warning", file.warning}});
      rows.push_back({file.refused ? "-" : std::to_string(file.id),
                      state + (file.duplicate && state != receipt ? " (duplicate)" : ""),
                      file.path});
      if (wait_) rows.back().insert(rows.back().begin() + 2, file.node);
      if (const std::string text = complaint(file); !text.empty()) {
        fmt::print(stderr, "covey: {}\n", printable(text));
      }
    }
    if (const auto duplicates = std::ranges::count(files_, true, &SubmittedFile::duplicate)) {
      fmt::print(stderr,
                 "covey: {} of {} had been submitted before; a duplicate does not run again\n",
                 duplicates, files_.size());
    }
    if (json_) return print_json(Json::object({{"instances", std::move(instances)}}));
    fmt::print("{}", format_table(rows));
  }

  NodeClient node_;
  std::string process_;
  std::vector<std::string> paths_;
  std::string key_;
  std::map<std::string, std::vector<std::string>> given_;
  std::string if_changed_ = "refuse";
  std::string patience_ = "5m";
  bool key_by_name_ = false;
  bool wait_ = false;
  bool json_ = false;
  std::vector<SubmittedFile> files_;
};

const Registered<Submit> submit_command("submit", "Start one instance of a process for each file");

}  // namespace
}  // namespace covey::tool
