#pragma once

#include <map>
#include <string>
#include <vector>

#include "client/display.h"
#include "client/node_client.h"

namespace covey::tool {

/// The options that select instances.
class InstanceSelection {
 public:
  std::vector<Option> with_options(std::vector<Option> own) {
    own.insert(own.begin(),
               {{"ID", &values_["id"], "Instances, by id"},
                {"--state", &values_["state"],
                 "waiting, running, halted, interrupted, completed or terminated; may be a list"},
                {"--process", &values_["process"], "Of this process"},
                {"--key", &values_["key"], "With this key"},
                {"--owner", &values_["node"], "On this node"},
                {"--queue", &values_["queue"], "In this queue"},
                {"--older-than", &values_["older_than"], "Unchanged for this long, such as 2h"},
                {"--newer-than", &values_["newer_than"], "Changed within this time"}});
    return own;
  }

  Query query() const {
    Query query;
    for (const auto& [name, values] : values_) {
      const std::string option = name == "older_than" ? "--older-than" : "--newer-than";
      for (const std::string& value : values) {
        const bool age = name.ends_with("_than");
        query.emplace(name, age ? std::to_string(option_milliseconds(option, value)) : value);
      }
    }
    return query;
  }

 private:
  std::map<std::string, std::vector<std::string>> values_;
};

}  // namespace covey::tool
