#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

namespace covey::config {
class Settings;
}

namespace covey::runtime {

/// The names of the variables in the node's own environment that hold its secrets.
using SecretVariables = std::set<std::string>;

/// The environment of one step's or agent's command.
struct CommandEnvironment {
  using Variables = std::map<std::string, std::string>;

  /// As `NAME=value`: the node's own variables without its secrets, then `given`, then `of_run`.
  std::vector<std::string> entries(const Variables& of_run) const;

  /// Shared, since it is complete only once all of the node's keys have been read. May be null.
  std::shared_ptr<const SecretVariables> secrets;
  Variables given;  ///< The variables that the `env.` keys set.
};

/// Reads the keys `PREFIXenv.VARIABLE`. Faults are recorded in `keys`.
CommandEnvironment read_environment(config::Settings& keys, const std::string& prefix,
                                    std::shared_ptr<const SecretVariables> secrets);

}  // namespace covey::runtime
