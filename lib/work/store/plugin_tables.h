#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "store/instance.h"

namespace covey::store {

/// Describes a stored library.
struct Plugin {
  std::string name;
  std::string deployment;  ///< Differs each time that a library is stored, even the same one.
  std::string digest;
  std::int64_t bytes = 0;
  WallTime deployed = 0;
};

/// What a node last said about the plug-ins. The store does not read `data`.
struct PluginReport {
  std::string node;
  std::string holder;  ///< That of the node's lease at the time.
  std::string data;
};

/// The deployed plug-ins, and the nodes' reports on them. Calls behave as those of `Store` do.
class PluginTables {
 public:
  virtual ~PluginTables() = default;

  /// Replaces any plug-in of the same name.
  virtual void put(const Plugin& plugin, std::string_view library) = 0;
  /// Returns whether there was such a plug-in.
  virtual bool erase(const std::string& name) = 0;
  /// Returns all plug-ins, in the order in which they were deployed.
  virtual std::vector<Plugin> list() = 0;
  /// Returns nothing if the plug-in has been replaced or erased since it was listed.
  virtual std::optional<std::string> library(const Plugin& plugin) = 0;

  /// Replaces the node's earlier report.
  virtual void report(const PluginReport& report) = 0;
  /// Includes the reports of nodes that have stopped.
  virtual std::vector<PluginReport> reports() = 0;
};

}  // namespace covey::store
