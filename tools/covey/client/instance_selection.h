#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/node_client.h"

namespace covey::tool {

/// The path of an instance in the API. Throws `ConfigError` unless the id is a number.
std::string instance_path(const std::string& id);
/// Such as `1 instance`.
std::string instances_text(std::int64_t count);

/// The options that select instances.
class InstanceSelection {
 public:
  std::vector<Option> with_options(std::vector<Option> own);
  Query query() const;

 private:
  std::map<std::string, std::vector<std::string>> values_;
};

/// Changes all that a filter matches, after showing how many that is. At a terminal it asks first.
class BulkChange {
 public:
  std::vector<Option> with_options(std::vector<Option> own);
  bool wants_count() const { return dry_run_ || expected_ >= 0; }
  /// Returns how many were changed, or nothing after a dry run. Throws if the answer is no.
  std::optional<std::int64_t> run(const NodeClient& node, const std::string& action, Query query,
                                  bool json) const;

 private:
  bool dry_run_ = false;
  bool yes_ = false;
  std::int64_t expected_ = -1;
};

}  // namespace covey::tool
