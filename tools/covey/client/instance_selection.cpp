#include "client/instance_selection.h"

#include <fmt/core.h>
#include <unistd.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "client/display.h"
#include "client/times.h"
#include "config/text.h"

namespace covey::tool {

std::string instance_path(const std::string& id) {
  if (id.empty() || id.find_first_not_of("0123456789") != std::string::npos) {
    throw ConfigError(fmt::format("an instance's id is a number, not '{}'", config::excerpt(id)));
  }
  return "instances/" + id;
}

std::string instances_text(std::int64_t count) {
  return fmt::format("{} {}", count, count == 1 ? "instance" : "instances");
}

std::vector<Option> InstanceSelection::with_options(std::vector<Option> own) {
  own.insert(own.begin(),
             {{"ID", &values_["id"], "Instances, by id"},
              {"--state", &values_["state"],
               "waiting, running, halted, interrupted, completed or terminated; may be a list"},
              {"--process", &values_["process"], "Of this process"},
              {"--key", &values_["key"], "With this key"},
              {"--label", &values_["label"], "With this label, in any case; * stands for any text"},
              {"--attribute", &values_["attribute"], "With this NAME=VALUE; may be repeated"},
              {"--order-key", &values_["order_key"], "With this order key"},
              {"--owner", &values_["node"], "On this node"},
              {"--queue", &values_["queue"], "In this queue"},
              {"--older-than", &values_["older_than"], "Unchanged for this long, such as 2h"},
              {"--newer-than", &values_["newer_than"], "Changed within this time"},
              {"--since", &values_["submitted_since"],
               "Submitted at or after this time, such as '2030-01-31 08:00'"},
              {"--before", &values_["submitted_before"], "Submitted before this time"}});
  return own;
}

Query InstanceSelection::query() const {
  Query query;
  for (const auto& [name, values] : values_) {
    for (std::string value : values) {
      if (name.ends_with("_than"))
        value = std::to_string(
            option_milliseconds(name == "older_than" ? "--older-than" : "--newer-than", value));
      if (name.starts_with("submitted_"))
        value =
            std::to_string(option_time(name == "submitted_since" ? "--since" : "--before", value));
      query.emplace(name, std::move(value));
    }
  }
  return query;
}

std::vector<Option> BulkChange::with_options(std::vector<Option> own) {
  own.insert(own.begin(), {{"--dry-run", &dry_run_, "Only show how many would be changed"},
                           {"--expect", &expected_, "Change nothing unless so many match"},
                           {"--yes", &yes_, "Do not ask, even at a terminal"}});
  return own;
}

std::optional<std::int64_t> BulkChange::run(const NodeClient& node, const std::string& action,
                                            Query query, bool json) const {
  const std::string path = "instances/" + action;
  if (expected_ >= 0 && !dry_run_) {
    query.emplace("expect", std::to_string(expected_));
    return node.post(path, query).at("changed");
  }
  Query counting = query;
  counting.emplace("dry_run", "true");
  const Json answer = node.post(path, counting);
  const std::int64_t matched = answer.at("matched");
  if (dry_run_) {
    json ? print_json(answer) : fmt::print("Would {} {}\n", action, instances_text(matched));
    return std::nullopt;
  }
  const bool asks = !yes_ && matched > 0 && isatty(STDIN_FILENO) != 0 &&
                    isatty(STDOUT_FILENO) != 0 && isatty(STDERR_FILENO) != 0;
  fmt::print(stderr, "covey: {} to {}{}", instances_text(matched), action,
             asks ? "; go on? [y/N] " : "\n");
  if (asks) {
    std::string reply;
    std::getline(std::cin, reply);
    reply = config::lower(config::trim(reply));
    if (reply != "y" && reply != "yes") throw Error("nothing was done");
    query.emplace("counted", answer.at("counted"));
  }
  return node.post(path, query).at("changed");
}

}  // namespace covey::tool
