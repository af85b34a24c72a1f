#include <fmt/core.h>
#include <unistd.h>

#include <bit>
#include <nlohmann/json.hpp>

#include "client/display.h"
#include "client/node_client.h"
#include "config/text.h"
#include "stop_signal.h"

namespace covey::tool {
namespace {

/// Draws a node's backlog as nine bars, one character for each queue.
std::string queue_bars(const Json& node) {
  static constexpr const char* bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::string sketch;
  for (const Json& queue : node.at("queues")) {
    const auto waiting = queue.at("waiting").get<std::uint64_t>();
    const bool idle = waiting == 0 && queue.at("running") == 0;
    const auto height = std::min<std::size_t>((std::bit_width(waiting) + 1) / 2, 7);
    const char* mark = idle ? "." : bars[height];
    if (!queue.value("closed", "").empty()) mark = "C";
    sketch += queue.at("paused").get<bool>() ? "P" : mark;
  }
  return sketch;
}

/// The longest wait in the node's queues, or why work that waits there has no expected wait.
std::string longest_wait(const Json& node) {
  double longest = 0;
  for (const Json& queue : node.at("queues")) {
    if (!queue.value("held", "").empty() && queue.at("waiting") == 0) continue;
    const Json wait = queue.value("expected_wait", queue.at("load_factor"));
    if (wait.is_null()) return queue.at("held");
    longest = std::max(longest, wait.get<double>());
  }
  return longest > 0 ? format_seconds(longest) : "-";
}

TableRow missing_row(const Json& node) {
  std::string reason = node.at("reason");
  if (!node.at("since").is_null()) reason += ", at " + format_time(node.at("since"));
  if (node.at("stuck") != 0) reason += fmt::format("; {} stuck", node.at("stuck").dump());
  return {node.at("name"), node.at("site"), "missing", "-", "-", "-", "-", "", reason};
}

std::string stuck_lines(const Json& status) {
  std::string text;
  for (const Json& work : status.value("stuck", Json::array())) {
    text += printable(fmt::format("stuck: {}{} of {}: {}",
                                  work.at("at_least") == true ? "at least " : "",
                                  work.at("count").dump(), work.at("process").get<std::string>(),
                                  work.at("reason").get<std::string>()));
    text += "\n";
  }
  return text;
}

TableRow node_row(const Json& node) {
  return {node.at("name"),
          node.at("site"),
          node.at("state"),
          node.at("running").dump() + "/" + node.at("threads").dump(),
          node.at("waiting").dump(),
          longest_wait(node),
          node.at("completed").dump(),
          queue_bars(node),
          node.at("reason")};
}

/// Returns a line for each closed queue, with the nodes on which it is closed alike.
std::string closed_queues(const Json& status) {
  std::map<std::string, std::vector<std::string>> nodes;
  for (const Json& node : status.at("nodes")) {
    for (const Json& queue : node.at("queues")) {
      const std::string closed = queue.value("closed", "");
      if (closed.empty()) continue;
      nodes[fmt::format("queue {} is {}", queue.at("queue").dump(), closed)].push_back(
          node.at("name"));
    }
  }
  std::string text;
  for (const auto& [closure, names] : nodes)
    text += printable(fmt::format("on {}, {}", config::join(names), closure)) + "\n";
  return text;
}

std::string describe_cluster(const Json& status) {
  std::vector<TableRow> rows{
      {"NODE", "SITE", "STATE", "THREADS", "WAITING", "WAIT", "COMPLETED", "123456789"}};
  for (const Json& node : status.at("nodes")) rows.push_back(node_row(node));
  for (const Json& node : status.value("missing", Json::array())) rows.push_back(missing_row(node));
  if (std::all_of(rows.begin() + 1, rows.end(), [](const auto& row) { return row[1].empty(); })) {
    for (TableRow& row : rows) row.erase(row.begin() + 1);
  }
  std::string text = printable(fmt::format(
      "As {} sees it{}; the store is {}", status.at("node").get<std::string>(),
      status.at("ready").get<bool>() ? "" : " (not ready)", status.at("store").get<std::string>()));
  text += "\n\n" + format_table(rows) + closed_queues(status) + stuck_lines(status);
  for (const Json& warning : status.at("warnings")) {
    text += "warning: " + printable(warning.get<std::string>()) + "\n";
  }
  return text;
}

class ShowStatus : public Command {
 public:
  std::vector<Option> options() override {
    return node_.with_options({
        {"--watch", &watch_, "Show it again and again, until interrupted"},
        {"--interval", &interval_, "The pause for --watch"},
        {"--json", &json_, "Print JSON; with --watch, one line each time"},
    });
  }

  int run() override {
    if (!watch_) {
      show(node_.get("status"), "");
      return 0;
    }
    const std::chrono::milliseconds pause(option_milliseconds("--interval", interval_));
    if (pause.count() < 10) throw ConfigError("--interval is at least 10ms");
    const char* fresh_page = isatty(STDOUT_FILENO) ? "\x1b[H\x1b[J" : "\n";
    // The timeout is short, so that old figures do not stay on the screen as if they were new.
    node_.set_read_seconds(4);
    const StopSignal stop;
    do {
      try {
        show(node_.get("status"), fresh_page);
      } catch (const NodeUnavailable& error) {
        if (json_) print_json(Json::object({{"error", error.what()}}));
        if (!json_) fmt::print("{}{}\n", fresh_page, error.what());
      }
    } while (std::fflush(stdout) == 0 && !std::ferror(stdout) && !stop.wait_for(pause));
    return 0;
  }

 private:
  void show(const Json& status, const char* lead) const {
    if (json_) return print_json(status);
    fmt::print("{}{}", lead, describe_cluster(status));
  }

  NodeClient node_;
  std::string interval_ = "1s";
  bool watch_ = false;
  bool json_ = false;
};

class ForgetNode : public Command {
 public:
  std::vector<Option> options() override {
    return node_.with_options({{"NAME", &name_, "The missing node", true}});
  }

  int run() override {
    node_.post("nodes/forget", {{"name", name_}});
    fmt::print("{} is forgotten\n", printable(name_));
    return 0;
  }

 private:
  NodeClient node_;
  std::string name_;
};

const Registered<ForgetNode> forget_command("forget",
                                            "Stop reporting a missing node that will not return");
const Registered<ShowStatus> status_command("status", "Show the cluster as one node sees it");

}  // namespace
}  // namespace covey::tool
