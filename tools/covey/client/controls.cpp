// The commands for pauses, limits, order keys and signals.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "client/display.h"
#include "client/node_client.h"
#include "client/submission.h"
#include "config/text.h"
#include "covey/controls.h"
#include "store/instance.h"

namespace covey::tool {
namespace {

/// The base of the commands that make one call, and print its answer.
class ControlCommand : public Command {
 public:
  std::vector<Option> options() final {
    std::vector<Option> all = own_options();
    all.push_back({"--json", &json_, "Print JSON"});
    return node.with_options(std::move(all));
  }

  int run() final {
    const Json answer = call();
    json_ ? print_json(answer) : fmt::print("{}", describe(answer));
    return 0;
  }

 protected:
  virtual std::vector<Option> own_options() { return {}; }
  virtual Json call() = 0;
  virtual std::string describe(const Json& answer) const = 0;

  NodeClient node;

 private:
  bool json_ = false;
};

std::string path_of(PauseKind kind) {
  return fmt::format("{}{}", to_string(kind), kind == PauseKind::process ? "es" : "s");
}

template <PauseKind kind>
class PauseNamed : public ControlCommand {
  std::vector<Option> own_options() override {
    return {{"NAME", &name_, "What to pause", true},
            {"--for", &span_, "Resume it after this time, such as 2h"}};
  }
  Json call() override {
    Query query{{"name", name_}};
    for (const std::string& span : span_)
      query.emplace("for", std::to_string(option_milliseconds("--for", span)));
    return node.post(path_of(kind) + "/pause", query);
  }
  std::string describe(const Json&) const override {
    return fmt::format("{} {} is paused{}\n", to_string(kind), printable(name_),
                       span_.empty() ? "" : " for " + span_.front());
  }

  std::string name_;
  std::vector<std::string> span_;
};

template <PauseKind kind>
class ResumeNamed : public ControlCommand {
  std::vector<Option> own_options() override { return {{"NAME", &name_, "What to resume", true}}; }
  Json call() override { return node.post(path_of(kind) + "/resume", {{"name", name_}}); }
  std::string describe(const Json& answer) const override {
    return fmt::format("{} {} {}\n", to_string(kind), printable(name_),
                       answer.at("was_paused") ? "goes on" : "was not paused");
  }

  std::string name_;
};

class ListPauses : public ControlCommand {
  Json call() override { return node.get("pauses"); }
  std::string describe(const Json& answer) const override {
    std::vector<TableRow> rows{{"KIND", "NAME", "ON", "UNTIL"}};
    for (const Json& each : answer.at("pauses")) {
      std::string where = each.at("node");
      if (where.empty())
        where =
            each.at("except").empty() ? "all nodes" : "all but " + config::join(each.at("except"));
      rows.push_back({each.at("kind"), each.at("name"), where,
                      each.at("until").is_null() ? "resumed" : format_time(each.at("until"))});
    }
    return format_table(rows);
  }
};

class ListLimits : public ControlCommand {
  Json call() override { return node.get("limits"); }
  std::string describe(const Json& answer) const override {
    std::vector<TableRow> rows{{"LIMIT", "CONCURRENCY", "RATE", "RUNNING", "WAITING", "STEPS"}};
    for (const Json& each : answer.at("limits")) {
      std::vector<std::string> remarks;
      if (each.at("paused")) remarks.emplace_back("paused");
      if (each.at("overridden")) remarks.emplace_back("set by an operator");
      rows.push_back({each.at("name"),
                      each.at("concurrency") == 0 ? "any" : each.at("concurrency").dump(),
                      each.at("rate").get<std::string>().empty() ? "any" : each.at("rate"),
                      each.at("running").dump(), each.at("waiting").dump(),
                      config::join(each.at("steps")), config::join(remarks)});
    }
    return format_table(rows);
  }
};

class SetLimit : public ListLimits {
  std::vector<Option> own_options() override {
    return {{"NAME", &name_, "The limit; a step's own is step.NAME", true},
            {"--concurrency", &concurrency_, "How many steps may run at once; 0 is any number"},
            {"--rate", &rate_, "How often they may start, such as 10/s; or none"}};
  }
  Json call() override {
    Query query{{"name", name_}};
    if (!concurrency_.empty()) query.emplace("concurrency", concurrency_);
    if (!rate_.empty()) query.emplace("rate", rate_);
    return node.post("limits/set", query);
  }

  std::string name_;
  std::string concurrency_;
  std::string rate_;
};

class ResetLimit : public ListLimits {
  std::vector<Option> own_options() override { return {{"NAME", &name_, "The limit", true}}; }
  Json call() override { return node.post("limits/reset", {{"name", name_}}); }

  std::string name_;
};

class ListHeldKeys : public ControlCommand {
  Json call() override { return node.get("order-keys"); }
  std::string describe(const Json& answer) const override {
    std::vector<TableRow> rows{{"ORDER KEY", "INSTANCE", "PROCESS", "STATE", "BEHIND IT"}};
    for (const Json& each : answer.at("held")) {
      rows.push_back({each.at("order_key"), each.at("instance").dump(), each.at("process"),
                      each.at("state"), each.at("behind").dump()});
    }
    return format_table(rows);
  }
};

class SendSignal : public ControlCommand {
  std::vector<Option> own_options() override {
    return {{"KEY", &key_, "The key that an instance awaits", true},
            {"FILE", &file_, "The signal's data; - is standard input"},
            {"--discard", &discard_, "Remove the oldest kept signal with this key instead"}};
  }
  Json call() override {
    if (discard_ && !file_.empty()) throw ConfigError("--discard takes no file");
    if (discard_) return node.post("signals/discard", {{"key", key_}});
    return node.upload("signals", {{"key", key_}},
                       file_.empty() ? "" : read_document(file_, store::max_document_bytes));
  }
  std::string describe(const Json& answer) const override {
    if (discard_) return "Discarded 1 signal\n";
    if (answer.at("kept"))
      return "No instance awaits this key, so the signal is kept for the first that does\n";
    return fmt::format("Instance {} has got the signal\n", answer.at("instance").dump());
  }

  std::string key_;
  std::string file_;
  bool discard_ = false;
};

class ListSignals : public ControlCommand {
  Json call() override {
    Json all = Json::array();
    for (Json next = 0; !next.is_null();) {
      const Json page = node.get("signals", {{"after", next.dump()}});
      all.insert(all.end(), page.at("signals").begin(), page.at("signals").end());
      next = page.at("next");
    }
    return Json::object({{"signals", std::move(all)}});
  }
  std::string describe(const Json& answer) const override {
    std::vector<TableRow> rows{{"KEY", "SENT", "DATA"}};
    for (const Json& each : answer.at("signals"))
      rows.push_back(
          {each.at("key"), format_time(each.at("sent")), format_bytes(each.at("bytes"))});
    return format_table(rows);
  }
};

const Registered<PauseNamed<PauseKind::process>> pause_process(
    "process pause", "Start no more steps of a process, on any node");
const Registered<ResumeNamed<PauseKind::process>> unpause_process("process unpause",
                                                                  "Let a paused process go on");
const Registered<PauseNamed<PauseKind::limit>> pause_limit(
    "limit pause", "Start none of the steps that are under a limit");
const Registered<ResumeNamed<PauseKind::limit>> resume_limit("limit resume",
                                                             "Let a paused limit's steps go on");
const Registered<PauseNamed<PauseKind::intake>> pause_intake("intake pause",
                                                             "Take no more files from a folder");
const Registered<ResumeNamed<PauseKind::intake>> resume_intake("intake resume",
                                                               "Let a paused intake go on");
const Registered<PauseNamed<PauseKind::schedule>> pause_schedule(
    "schedule pause", "Start nothing more by a schedule");
const Registered<ResumeNamed<PauseKind::schedule>> resume_schedule("schedule resume",
                                                                   "Let a paused schedule go on");
const Registered<ListPauses> list_pauses("pauses", "List what is paused, and until when");
const Registered<ListLimits> list_limits("limit list",
                                         "List the limits in force, and how full they are");
const Registered<SetLimit> set_limit("limit set", "Change a limit for the whole cluster");
const Registered<ResetLimit> reset_limit(
    "limit reset", "Go back to the limit that the running nodes' settings give");
const Registered<ListHeldKeys> list_held_keys(
    "process held", "List the order keys that halted instances hold back");
const Registered<SendSignal> send_signal("process signal",
                                         "Send a signal to the instance that awaits its key");
const Registered<ListSignals> list_signals("process signals",
                                           "List the signals that no instance has taken yet");

}  // namespace
}  // namespace covey::tool
