#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "client/display.h"
#include "client/node_client.h"

namespace covey::tool {
namespace {

std::string time_or_dash(const Json& time) {
  return time.is_null() ? "-" : format_time(time);
}

std::string source_state(const Json& source) {
  return source.at("paused") == true                     ? "paused"
         : source.at("error").get<std::string>().empty() ? "active"
                                                         : "failing";
}

/// Lists intakes or schedules: a table, and below it the texts that are too long for one.
class ListSources : public Command {
 public:
  std::vector<Option> options() override {
    return node_.with_options({{"--json", &json_, "Print JSON"}});
  }

  int run() override {
    const Json answer = node_.get(kind_ + "s");
    const Json& sources = answer.at(kind_ + "s");
    if (json_) {
      print_json(answer);
    } else if (sources.empty()) {
      fmt::print("No node has {0}.ID keys, so there is no {0}.\n", kind_);
    } else {
      std::vector<TableRow> rows{headings_};
      for (const Json& source : sources) rows.push_back(row(source));
      fmt::print("{}", format_table(rows));
      for (const Json& source : sources) {
        print_note(source, "error", "");
        print_notes(source);
      }
    }
    return 0;
  }

 protected:
  ListSources(std::string kind, TableRow headings)
      : kind_(std::move(kind)), headings_(std::move(headings)) {}

  virtual TableRow row(const Json& source) const = 0;
  virtual void print_notes(const Json& source) const = 0;

  static void print_note(const Json& source, const char* field, const char* lead) {
    const std::string text = source.at(field);
    if (text.empty()) return;
    fmt::print("{}: {}{}\n", printable(source.at("id").get<std::string>()), lead, printable(text));
  }

 private:
  const std::string kind_;
  const TableRow headings_;
  NodeClient node_;
  bool json_ = false;
};

class ListIntakes : public ListSources {
 public:
  ListIntakes()
      : ListSources("intake", {"INTAKE", "STATE", "FOLDER", "PATTERN", "PROCESS", "TAKEN",
                               "REJECTED", "PENDING", "IGNORED", "LAST TAKEN"}) {}

 private:
  TableRow row(const Json& intake) const override {
    return {intake.at("id"),
            source_state(intake),
            intake.at("folder"),
            intake.at("pattern"),
            intake.at("process"),
            intake.at("taken").dump(),
            intake.at("rejected").dump(),
            intake.at("pending").dump(),
            intake.at("ignored").dump(),
            time_or_dash(intake.at("last_taken"))};
  }

  void print_notes(const Json& intake) const override {
    print_note(intake, "last_rejection", "last rejected ");
  }
};

class ListSchedules : public ListSources {
 public:
  ListSchedules()
      : ListSources("schedule", {"SCHEDULE", "STATE", "CRON", "ZONE", "PROCESS", "NEXT", "LAST",
                                 "INSTANCE", "SKIPPED"}) {}

 private:
  TableRow row(const Json& schedule) const override {
    const Json& instance = schedule.at("last_instance");
    return {schedule.at("id"),
            source_state(schedule),
            schedule.at("cron"),
            schedule.at("zone"),
            schedule.at("process"),
            time_or_dash(schedule.at("next")),
            time_or_dash(schedule.at("last")),
            instance.is_null() ? "-" : instance.dump(),
            schedule.at("skipped").dump()};
  }

  void print_notes(const Json& schedule) const override {
    print_note(schedule, "last_skip", "last skipped a tick because ");
  }
};

class RunSchedule : public Command {
 public:
  std::vector<Option> options() override {
    return node_.with_options(
        {{"ID", &id_, "The schedule, as `covey schedule list` shows it", true},
         {"--json", &json_, "Print JSON"}});
  }

  int run() override {
    if (id_.find('/') != std::string::npos) throw ConfigError("a schedule's id has no /");
    const Json answer = node_.post("schedules/" + id_ + "/run");
    json_ ? print_json(answer)
          : fmt::print("Instance {} has been started.\n", answer.at("instance").dump());
    return 0;
  }

 private:
  NodeClient node_;
  std::string id_;
  bool json_ = false;
};

const Registered<ListIntakes> intake_list("intake list",
                                          "Show the watched folders, and what they have taken");
const Registered<ListSchedules> schedule_list("schedule list",
                                              "Show the schedules, with their next and last ticks");
const Registered<RunSchedule> schedule_run("schedule run", "Start a schedule's process now");

}  // namespace
}  // namespace covey::tool
