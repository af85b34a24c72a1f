#pragma once

#include <map>
#include <string>
#include <vector>

#include "covey/error.h"
#include "covey/extensions.h"

namespace covey::node {

/// A deployed plug-in's throttle has the name of another deployed plug-in's.
class DeployedNameClash : public Error {
 public:
  using Error::Error;
};

/// The deployed plug-ins that are in force on a node. It decides what they may register: throttles
/// and release hooks, under names that are free. Not thread-safe.
class PluginSet {
 public:
  struct Build {
    std::string digest;
    std::string unused;  ///< Says what else it has registered, if anything.
    Extensions extensions;
  };

  /// `local` is what the application and the plug-ins named `local_names` have registered.
  PluginSet(const Extensions& local, std::vector<std::string> local_names)
      : local_(local), local_names_(std::move(local_names)) {}

  /// Throws `Error` if a local plug-in has this name.
  void check_name(const std::string& name) const;
  /// Adds the build in place of the plug-in's earlier one. Throws `Error`, and changes nothing, if
  /// a throttle's name is taken or the build has nothing that applies.
  const Build& add(const std::string& name, const std::string& digest, Extensions registered);
  /// Returns whether it was there.
  bool remove(const std::string& name) { return builds_.erase(name) > 0; }

  /// Returns null if no build of that plug-in is in force.
  const Build* find(const std::string& name) const;
  /// Returns the throttles and the release hooks of all builds.
  Extensions combined() const;

 private:
  void check_throttle(const std::string& plugin, const std::string& throttle) const;

  const Extensions& local_;
  const std::vector<std::string> local_names_;
  std::map<std::string, Build> builds_;
};

}  // namespace covey::node
