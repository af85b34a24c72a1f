#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "client/display.h"
#include "client/instance_selection.h"
#include "config/text.h"

namespace covey::tool {
namespace {

class ListInstances : public Command {
 public:
  std::vector<Option> options() override {
    return node_.with_options(selection_.with_options({
        {"--limit", &limit_, "Only the newest so many; 0 is all"},
        {"--count", &count_, "Count them by state instead"},
        {"--json", &json_, "Print JSON"},
    }));
  }

  int run() override {
    if (limit_ < 0) throw ConfigError("--limit cannot be negative");
    count_ ? count() : list();
    return 0;
  }

 private:
  void count() const {
    const Json answer = node_.get("instances/count", selection_.query());
    if (json_) return print_json(answer);
    std::vector<TableRow> rows{{"STATE", "INSTANCES"}};
    for (const auto& each : answer.at("counts").items()) {
      rows.push_back({each.key(), each.value().dump()});
    }
    fmt::print("{}", format_table(rows));
  }

  /// Prints page by page, so that a long list takes little memory.
  void list() const {
    constexpr std::int64_t page_size = 5000;
    std::int64_t shown = 0;
    Json next = 0;
    while (!next.is_null() && (limit_ == 0 || shown < limit_)) {
      Query query = selection_.query();
      const std::int64_t size = limit_ == 0 ? page_size : std::min(page_size, limit_ - shown);
      query.insert({{"after", next.dump()},
                    {"limit", std::to_string(size)},
                    {"newest_first", limit_ == 0 ? "false" : "true"}});
      const Json page = node_.get("instances", query);
      // Each call to the node ignores SIGPIPE. It is restored here, so that `| head` ends a list
      // quietly.
      std::signal(SIGPIPE, SIG_DFL);
      json_ ? print_page_json(page.at("instances"), shown)
            : print_page(page.at("instances"), shown);
      shown += std::ssize(page.at("instances"));
      next = page.at("next");
    }
    if (json_) fmt::print("]}}\n");
    if (!json_ && !next.is_null()) print_total(shown);
  }

  void print_total(std::int64_t shown) const {
    Query query = selection_.query();
    query.insert({{"total", "true"}, {"limit", "1"}});
    const Json page = node_.get("instances", query);
    const bool exact = page.at("total_exact");
    if (exact && page.at("total") <= shown) return;
    std::fflush(stdout);
    fmt::print(stderr, "covey: these are the newest {} of {}{}\n", shown, exact ? "" : "over ",
               page.at("total").dump());
  }

  static void print_page_json(const Json& instances, std::int64_t before) {
    if (before == 0) fmt::print("{{\"instances\":[");
    for (const Json& each : instances) fmt::print("{}{}", before++ == 0 ? "" : ",", each.dump());
  }

  static void print_page(const Json& instances, std::int64_t before) {
    std::vector<TableRow> rows{{"ID", "PROCESS", "STATE", "STEP", "NODE", "CHANGED", "LABEL"}};
    for (const Json& each : instances) {
      rows.push_back({each.at("id").dump(), each.at("process"), each.at("state"),
                      each.at("step_name"), each.at("node"), format_time(each.at("updated")),
                      each.at("label"), config::excerpt(each.at("error").get<std::string>())});
    }
    const std::string table = format_table(rows);
    fmt::print("{}", before == 0 ? table : table.substr(table.find('\n') + 1));
  }

  NodeClient node_;
  InstanceSelection selection_;
  std::int64_t limit_ = 0;
  bool count_ = false;
  bool json_ = false;
};

class ShowInstance : public Command {
 public:
  std::vector<Option> options() override {
    return node_.with_options(
        {{"ID", &id_, "The instance", true}, {"--json", &json_, "Print JSON"}});
  }

  int run() override {
    const Json instance = node_.get(instance_path(id_));
    if (json_) {
      print_json(instance);
    } else {
      print_fields(instance);
      print_history(instance.at("history"));
    }
    return 0;
  }

 private:
  static void print_fields(const Json& instance) {
    std::vector<TableRow> rows{
        {"instance", instance.at("id").dump()},
        {"process", instance.at("process")},
        {"version", instance.at("version").dump()},
        {"parent",
         instance.value("parent", std::int64_t{0}) == 0 ? "" : instance.at("parent").dump()},
        {"label", instance.at("label")},
        {"key", instance.at("key")},
        {"order key", instance.value("order_key", "")},
        {"state", instance.at("state")},
        {"step", instance.at("step_name")},
        {"node", instance.at("node")},
        {"queue", instance.at("queue").dump()},
        {"submitted", format_time(instance.at("submitted"))},
        {"changed", format_time(instance.at("updated"))},
        {"document", format_bytes(instance.at("document_bytes"))},
        {"waiting", instance.value("waits_because", "")},
        {"error", instance.at("error")}};
    const Json attributes = instance.value("attributes", Json::object());
    for (const auto& each : attributes.items())
      rows.push_back({"attribute", each.key() + "=" + each.value().get<std::string>()});
    std::erase_if(rows, [](const TableRow& row) { return row[1].empty(); });
    fmt::print("{}", format_table(rows));
  }

  static void print_history(const Json& history) {
    std::vector<TableRow> rows{{"TIME", "NODE", "STEP", "OUTCOME", "TOOK"}};
    for (const Json& event : history) {
      const bool ran = event.at("seconds") != 0;
      rows.push_back({format_time(event.at("time")), event.at("node"), event.at("step"),
                      event.at("outcome"), ran ? format_seconds(event.at("seconds")) : ""});
      add_lines(rows, event.at("detail").get<std::string>());
    }
    if (!history.empty()) fmt::print("\n{}", format_table(rows));
  }

  NodeClient node_;
  std::string id_;
  bool json_ = false;
};

class ShowResult : public Command {
 public:
  std::vector<Option> options() override {
    return node_.with_options({{"ID", &id_, "The instance", true},
                               {"--latest", &latest_, "Its latest document, whatever its state"},
                               {"--original", &original_, "The document that was submitted"},
                               {"--input", &step_, "The document that this step last got"}});
  }

  int run() override {
    // A pipe's reader, such as a pager, may pause for longer than the node waits. So unless the
    // output is a file, the whole document is fetched first.
    struct stat output{};
    const bool to_file = fstat(STDOUT_FILENO, &output) == 0 && S_ISREG(output.st_mode);
    std::vector<std::string> held;
    if (int{latest_} + int{original_} + int{!step_.empty()} > 1)
      throw ConfigError("give only one of --latest, --original and --input");
    const char* const which = latest_         ? "/document"
                              : original_     ? "/original"
                              : step_.empty() ? "/result"
                                              : "/input";
    node_.download(instance_path(id_) + which,
                   step_.empty() ? Query() : Query{{"event", last_run()}},
                   [&](std::string_view piece) {
                     if (to_file) return print_piece(piece);
                     held.emplace_back(piece);
                   });
    for (const std::string& piece : held) print_piece(piece);
    return 0;
  }

 private:
  /// The place in the history of the step's last run whose input was kept.
  std::string last_run() const {
    const Json history = node_.get(instance_path(id_)).at("history");
    bool has_run = false;
    for (std::size_t i = history.size(); i-- > 0;) {
      if (history[i].at("step") != step_) continue;
      if (history[i].at("input")) return std::to_string(i);
      has_run = true;
    }
    throw Error(fmt::format(has_run ? fmt::runtime("instance {} has kept no input of step {}")
                                    : fmt::runtime("instance {} has not run a step {}"),
                            id_, config::excerpt(step_)));
  }

  static void print_piece(std::string_view piece) {
    if (std::fwrite(piece.data(), 1, piece.size(), stdout) == piece.size()) return;
    throw Error("cannot write to standard output");
  }

  NodeClient node_;
  std::string id_;
  bool latest_ = false;
  bool original_ = false;
  std::string step_;
};

class ShowProcessData : public Command {
 public:
  std::vector<Option> options() override {
    return node_.with_options({{"ID", &id_, "The instance", true}});
  }

  int run() override {
    std::string data;
    node_.download(instance_path(id_) + "/data", {},
                   [&](std::string_view piece) { data += piece; });
    fmt::print("{}", data);
    return 0;
  }

 private:
  NodeClient node_;
  std::string id_;
};

const Registered<ListInstances> list_instances("process list", "List or count instances");
const Registered<ShowInstance> show_instance("process show", "Show an instance and its history");
const Registered<ShowResult> show_result("process result",
                                         "Print an instance's result, or another of its documents");
const Registered<ShowProcessData> show_process_data("process data",
                                                    "Print an instance's process data");

}  // namespace
}  // namespace covey::tool
