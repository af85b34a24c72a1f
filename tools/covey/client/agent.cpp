#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <thread>

#include "client/display.h"
#include "client/node_client.h"
#include "covey/clock.h"

namespace covey::tool {
namespace {

std::string agent_text(const Json& agent, const char* field) {
  const std::string text = printable(agent.at(field).get<std::string>());
  return text.empty() ? "-" : text;
}

bool agent_has(const Json& agent, const char* field) {
  return !agent.at(field).get<std::string>().empty();
}

std::int64_t agent_count(const Json& agent, const char* field) {
  return agent.at(field).get<std::int64_t>();
}

std::string agent_time(const Json& agent, const char* field) {
  return agent.at(field).is_null() ? "-" : format_time(agent_count(agent, field));
}

std::string agent_progress(const Json& agent) {
  return fmt::format("{} done, {} pending, {} failed, {:.0f} a second", agent_count(agent, "done"),
                     agent_count(agent, "pending"), agent_count(agent, "failed"),
                     agent.at("rate").get<double>());
}

/// Says what a triggered pass is doing, or waiting for.
std::string agent_wait(const Json& agent) {
  if (agent_has(agent, "throttled")) return agent_text(agent, "throttled");
  return agent_has(agent, "holder") ? agent_progress(agent) : "no node has its lock";
}

std::string agent_time_split(const Json& agent) {
  const auto part = [&](const char* name) {
    return fmt::format("{} {}", name, format_seconds(agent.at("seconds").at(name).get<double>()));
  };
  return fmt::format("{}, {}, {}", part("fetching"), part("posting"), part("executing"));
}

void print_agent(const Json& agent) {
  std::vector<TableRow> rows{{agent_text(agent, "id"), agent_text(agent, "state")},
                             {"  queue", agent_text(agent, "queue")},
                             {"  lock holder", agent_text(agent, "holder")}};
  if (const std::int64_t passes = agent_count(agent, "passes"); passes > 0) {
    rows.push_back({fmt::format("  pass {}", passes), agent_progress(agent)});
    rows.push_back({"  now", fmt::format("{:.0f} a second", agent.value("current_rate", 0.0))});
    rows.push_back({"  time", agent_time_split(agent)});
    rows.push_back({"  bottleneck", agent_text(agent, "bottleneck")});
    rows.push_back({"  last fetch", agent_time(agent, "last_fetch")});
    rows.push_back({"  last key", agent_text(agent, "last_key")});
  }
  if (agent.value("stale", false))
    rows.push_back({"  warning", "the node has not read these figures from the store lately"});
  rows.push_back({"  next trigger", agent_time(agent, "next_trigger")});
  rows.push_back({"  dead letters", std::to_string(agent_count(agent, "dead_letters"))});
  if (agent_has(agent, "throttled"))
    rows.push_back({"  throttled", agent_text(agent, "throttled")});
  if (agent_has(agent, "error")) rows.push_back({"  error", agent_text(agent, "error")});
  fmt::print("{}", format_table(rows));
}

class AgentCommand : public Command {
 protected:
  std::vector<Option> with_options(std::vector<Option> own, bool id_required = true) {
    own.insert(own.begin(), {"ID", &id_, "The agent", id_required});
    own.push_back({"--json", &json_, "Print JSON"});
    return node_.with_options(std::move(own));
  }

  std::string path(const std::string& rest = {}) const {
    if (id_.empty() || id_.find('/') != std::string::npos) {
      throw ConfigError(fmt::format("'{}' is no agent's id", printable(id_)));
    }
    return "agents/" + id_ + rest;
  }

  NodeClient node_;
  std::string id_;
  bool json_ = false;
};

class ShowAgents : public AgentCommand {
 public:
  std::vector<Option> options() override { return with_options({}, false); }

  int run() override {
    const Json agents =
        id_.empty() ? node_.get("agents").at("agents") : Json::array({node_.get(path())});
    if (json_) {
      print_json(Json::object({{"agents", agents}}));
      return 0;
    }
    if (agents.empty()) fmt::print("This node has no agents.\n");
    std::ranges::for_each(agents, print_agent);
    return 0;
  }
};

class TriggerAgent : public AgentCommand {
 public:
  std::vector<Option> options() override {
    return with_options({{"--wait", &wait_, "Until a pass begun after this call has ended"}});
  }

  int run() override {
    const Json answer = node_.post(path("/trigger"));
    if (!wait_) {
      json_ ? print_json(answer) : fmt::print("{} is triggered\n", id_);
      return 0;
    }
    const std::int64_t ticket = agent_count(answer, "ticket");
    const Json agent = await(ticket);
    json_ ? print_json(agent) : fmt::print("{}: {}\n", id_, agent_progress(agent));
    if (agent_count(agent, "faulted") < ticket) return 0;
    if (agent_has(agent, "error")) throw Error(agent_text(agent, "error"));
    throw Error(fmt::format("the pass had failures; see `covey agent failed {}`", id_));
  }

 private:
  Json await(std::int64_t ticket) const {
    using namespace std::chrono_literals;
    const Duration between_lines = isatty(STDERR_FILENO) != 0 ? 1s : 5s;
    for (TimePoint next_line = Clock::now() + 1s;; std::this_thread::sleep_for(50ms)) {
      Json agent = node_.get(path());
      if (agent_count(agent, "served") >= ticket) return agent;
      if (agent_count(agent, "triggers") < ticket) {
        throw Error("the trigger was lost with the node that held it; trigger again");
      }
      if (Clock::now() < next_line) continue;
      next_line = Clock::now() + between_lines;
      fmt::print(stderr, "{} is {}: {}{}\n", id_, agent_text(agent, "state"), agent_wait(agent),
                 !agent_has(agent, "error") ? "" : "; " + agent_text(agent, "error"));
    }
  }

  bool wait_ = false;
};

template <bool paused>
class PauseAgent : public AgentCommand {
 public:
  std::vector<Option> options() override { return with_options({}); }

  int run() override {
    const Json agent = node_.post(path(paused ? "/pause" : "/resume"));
    json_ ? print_json(agent) : fmt::print("{} is {}\n", id_, agent_text(agent, "state"));
    return 0;
  }
};

class ListDeadLetters : public AgentCommand {
 public:
  std::vector<Option> options() override {
    return with_options(
        {{"--limit", &limit_, "How many to show"}, {"--after", &after_, "Start after this key"}});
  }

  int run() override {
    if (limit_ < 1) throw ConfigError("--limit is at least 1");
    const Json letters = fetch();
    if (json_) {
      print_json(Json::object({{"dead_letters", letters}}));
      return 0;
    }
    std::vector<TableRow> rows{{"KEY", "ATTEMPTS", "NODE", "FAILED", "ERROR"}};
    for (const Json& letter : letters) {
      rows.push_back({agent_text(letter, "key"), std::to_string(agent_count(letter, "attempts")),
                      agent_text(letter, "node"), agent_time(letter, "time")});
      add_lines(rows, letter.at("error").get<std::string>());
    }
    fmt::print("{}", letters.empty() ? "No dead letters.\n" : format_table(rows));
    if (std::ssize(letters) == limit_) fmt::print(stderr, "There may be more; raise --limit.\n");
    return 0;
  }

 private:
  Json fetch() const {
    Json letters = Json::array();
    for (std::string after = after_; std::ssize(letters) < limit_;) {
      const auto most = std::min<std::int64_t>(limit_ - std::ssize(letters), 1000);
      const Json page =
          node_.get(path("/dead-letters"), {{"after", after}, {"limit", std::to_string(most)}})
              .at("dead_letters");
      if (page.empty()) break;
      letters.insert(letters.end(), page.begin(), page.end());
      after = page.back().at("key").get<std::string>();
    }
    return letters;
  }

  std::int64_t limit_ = 100;
  std::string after_;
};

/// A command that acts on the dead letters with the given keys, or on all.
class DeadLetterCommand : public AgentCommand {
 public:
  std::vector<Option> options() override {
    return with_options({{"KEY", &keys_, "The dead letters' keys"},
                         {"--all", &all_, "Every dead letter of the agent"}});
  }

 protected:
  /// `field` names the count in the route's answer, and `outcome` follows that count in the output.
  int post(const char* route, const char* field, const char* outcome) {
    if (all_ != keys_.empty()) throw ConfigError("give either keys or --all");
    const Json answer = node_.post_json(path(route), {{"keys", keys_}, {"all", all_}});
    const std::int64_t count = agent_count(answer, field);
    json_ ? print_json(answer) : fmt::print("{}: {} {}\n", id_, count, outcome);
    if (all_ || count > 0) return 0;
    throw Error("no dead letter has such a key");
  }

 private:
  std::vector<std::string> keys_;
  bool all_ = false;
};

class ReplayDeadLetters : public DeadLetterCommand {
 public:
  int run() override {
    return post("/replay", "replayed", "to run again, if getJobs still finds them");
  }
};

class DismissDeadLetters : public DeadLetterCommand {
 public:
  int run() override { return post("/dismiss", "dismissed", "dismissed"); }
};

const Registered<ShowAgents> agent_status("agent status",
                                          "Show agents' progress, lock holder and bottleneck");
const Registered<TriggerAgent> agent_trigger("agent trigger", "Start a pass");
const Registered<PauseAgent<true>> agent_pause("agent pause", "Hold an agent on every node");
const Registered<PauseAgent<false>> agent_resume("agent resume", "Let a paused agent go on");
const Registered<ListDeadLetters> agent_failed("agent failed", "List an agent's dead letters");
const Registered<ReplayDeadLetters> agent_replay("agent replay", "Run dead letters again");
const Registered<DismissDeadLetters> agent_dismiss("agent dismiss",
                                                   "Remove dead letters without running them");

}  // namespace
}  // namespace covey::tool
