#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <nlohmann/json.hpp>

#include "client/display.h"
#include "client/node_client.h"

namespace covey::tool {
namespace {

class ShowAudit : public Command {
 public:
  std::vector<Option> options() override {
    return node_.with_options({{"--limit", &limit_, "How many of the latest to show; 0 shows all"},
                               {"--json", &json_, "Print JSON"}});
  }

  /// Prints page by page, so that a long log takes little memory.
  int run() override {
    if (limit_ < 0) throw ConfigError("--limit is 0 or more");
    Json next = first_cursor();
    const bool left_out = next != 0;
    for (std::int64_t shown = 0; !next.is_null() && (limit_ == 0 || shown < limit_);) {
      const Json page = fetch(next, shown, false);
      // Each call to the node ignores SIGPIPE, with which `| head` should end this quietly.
      std::signal(SIGPIPE, SIG_DFL);
      json_ ? print_entries_json(page.at("entries"), shown)
            : print_entries(page.at("entries"), shown);
      shown += std::ssize(page.at("entries"));
      next = page.at("next");
    }
    if (json_) fmt::print("]}}\n");
    if (left_out) fmt::print(stderr, "These are the latest {}; --limit 0 shows all.\n", limit_);
    return 0;
  }

 private:
  Json fetch(const Json& after, std::int64_t seen, bool newest_first) const {
    constexpr std::int64_t page_size = 1000;
    const std::int64_t size =
        limit_ == 0 ? page_size : std::clamp<std::int64_t>(limit_ - seen, 1, page_size);
    return node_.get("audit", {{"after", after.dump()},
                               {"limit", std::to_string(size)},
                               {"newest_first", newest_first ? "true" : "false"}});
  }

  /// Returns the id of the newest entry that is not shown, or 0 if all are.
  Json first_cursor() const {
    Json cursor = 0;
    for (std::int64_t seen = 0; limit_ != 0 && seen <= limit_;) {
      const Json page = fetch(cursor, seen, true);
      if (page.at("next").is_null()) return 0;
      seen += std::ssize(page.at("entries"));
      cursor = page.at("next");
    }
    return cursor;
  }

  static void print_entries_json(const Json& entries, std::int64_t before) {
    if (before == 0) fmt::print("{{\"entries\":[");
    for (const Json& each : entries) fmt::print("{}{}", before++ == 0 ? "" : ",", each.dump());
  }

  /// What was asked and what came of it share the last column, since either may be long.
  static void print_entries(const Json& entries, std::int64_t before) {
    if (before > 0 && entries.empty()) return;
    std::vector<TableRow> rows{{"TIME", "WHO", "NODE", "ACTION", "DETAIL AND OUTCOME"}};
    for (const Json& each : entries) {
      const std::string detail = each.at("detail");
      rows.push_back(
          {format_time(each.at("time")), each.at("who"), each.at("node"), each.at("action"),
           detail + (detail.empty() ? "" : "; ") + each.at("outcome").get<std::string>()});
    }
    fmt::print("{}", format_table(rows));
  }

  NodeClient node_;
  std::int64_t limit_ = 1000;
  bool json_ = false;
};

const Registered<ShowAudit> show_audit("audit", "Show who changed what through the API");

}  // namespace
}  // namespace covey::tool
