#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <thread>

#include "client/display.h"
#include "client/node_client.h"
#include "config/text.h"

namespace covey::tool {
namespace {

/// The base of the commands that change one running node, or all of them.
class Steering : public Command {
 protected:
  std::vector<Option> with_options(Option subject) {
    return node_.with_options({std::move(subject),
                               {"--on", &on_, "The node to change, if not the one that is called"},
                               {"--all", &all_, "Change every node that is in view"},
                               {"--json", &json_, "Print JSON"}});
  }

  int steer(const std::string& path, const Json& body, const std::string& done,
            Query query = {}) const {
    if (all_ && !on_.empty()) throw ConfigError("give --on or --all, not both");
    if (all_ || !on_.empty()) query.emplace("on", all_ ? "*" : on_);
    const Json answer = node_.post_json(path, body, query);
    if (json_) print_json(answer);
    int status = 0;
    for (const Json& node : answer.at("nodes")) {
      const std::string name = printable(node.at("name").get<std::string>());
      const std::string error = printable(node.at("error").get<std::string>());
      if (!error.empty()) {
        fmt::print(stderr, "covey: {}: {}\n", name, error);
        status = 1;
      } else if (!json_) {
        fmt::print("{}: {}\n", name, done);
      }
    }
    return status;
  }

 private:
  NodeClient node_;
  std::string on_;
  bool all_ = false;
  bool json_ = false;
};

template <bool paused>
class PauseQueue : public Steering {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = with_options({"QUEUE", &queue_, "1 to 9", true});
    if (paused) all.push_back({"--for", &span_, "Resume it after this time, such as 2h"});
    return all;
  }

  int run() override {
    Query query;
    for (const std::string& span : span_)
      query.emplace("for", std::to_string(option_milliseconds("--for", span)));
    return steer(fmt::format("queues/{}/{}", queue_, paused ? "pause" : "resume"), Json::object(),
                 fmt::format("queue {} is {}", queue_, paused ? "paused" : "running"), query);
  }

 private:
  std::int64_t queue_ = 0;
  std::vector<std::string> span_;
};

class ChangeSettings : public Steering {
 public:
  std::vector<Option> options() override {
    return with_options({"SETTING", &pairs_, "KEY=VALUE, such as MaxThreads=16", true});
  }

  int run() override {
    Json settings = Json::object();
    for (const std::string_view pair : pairs_) {
      const std::size_t sign = pair.find('=');
      if (sign == 0 || sign == pair.npos) {
        throw ConfigError(fmt::format("expected KEY=VALUE, not '{}'", config::excerpt(pair)));
      }
      settings[std::string(config::trim(pair.substr(0, sign)))] = pair.substr(sign + 1);
    }
    return steer("settings", Json::object({{"settings", settings}}), "changed until it restarts");
  }

 private:
  std::vector<std::string> pairs_;
};

class ShowSettings : public Command {
 public:
  std::vector<Option> options() override {
    return node_.with_options({{"--json", &json_, "Print JSON"}});
  }

  int run() override {
    const Json answer = node_.get("settings");
    if (json_) {
      print_json(answer);
      return 0;
    }
    for (const auto& each : answer.at("settings").items()) {
      fmt::print("{}\n", printable(each.key() + "=" + each.value().get<std::string>()));
    }
    return 0;
  }

 private:
  NodeClient node_;
  bool json_ = false;
};

class DrainNode : public Command {
 public:
  std::vector<Option> options() override {
    return node_.with_options(
        {{"--wait", &wait_, "Return once the node has stopped"}, {"--json", &json_, "Print JSON"}});
  }

  int run() override {
    Json answer = node_.post("drain");
    if (wait_) {
      while (still_draining()) std::this_thread::sleep_for(std::chrono::milliseconds(100));
      answer["state"] = "stopped";
    }
    if (json_) print_json(answer);
    const std::string name = printable(answer.at("node").get<std::string>());
    if (!json_) fmt::print("{} {}\n", name, wait_ ? "has stopped" : "is draining");
    return 0;
  }

 private:
  /// Tells whether the drain is still going on. A draining node is never ready, so a ready one has
  /// stopped and been started again by its supervisor.
  bool still_draining() const {
    try {
      return !node_.get("status").at("ready").get<bool>();
    } catch (const NodeAbsent&) {
      return false;
    } catch (const NodeUnavailable&) {
      return true;
    }
  }

  NodeClient node_;
  bool wait_ = false;
  bool json_ = false;
};

const Registered<PauseQueue<true>> pause_queue("queue pause", "Start nothing more from a queue");
const Registered<PauseQueue<false>> resume_queue("queue resume", "Let a paused queue go on");
const Registered<ChangeSettings> change_settings(
    "config set", "Change threads, threshold or throttling while running");
const Registered<ShowSettings> show_settings("config show", "Show a running node's settings");
const Registered<DrainNode> drain_node(
    "drain", "Stop a node softly: it finishes its running steps and hands the rest over");

}  // namespace
}  // namespace covey::tool
