#pragma once

#include <map>
#include <string>
#include <vector>

#include "node/stored_versions.h"
#include "node/tuner.h"

namespace covey::node {

/// Reads a running node's files again, and puts their processes, intakes and schedules in force.
/// Thread-safe.
class Reloader {
 public:
  Reloader(const NodeOptions& options, const Extensions& extensions, Tuner& tuner, EventLoop& loop,
           StoredVersions& versions, const LogSink& log)
      : files_(options.config),
        overrides_(options.settings),
        extensions_(extensions),
        tuner_(tuner),
        loop_(loop),
        versions_(versions),
        log_(log) {}

  /// See `Node::reload`.
  std::vector<std::string> reload();

 private:
  void await_stored();
  /// Returns a warning for each of this node's processes that has a step which no node can run.
  std::vector<std::string> unserved_steps();
  /// Warns of each process whose queue or weight in the files has no effect.
  std::vector<std::string> overridden_keys();

  const std::vector<std::string> files_;
  const std::map<std::string, std::string> overrides_;
  const Extensions& extensions_;
  Tuner& tuner_;
  EventLoop& loop_;
  StoredVersions& versions_;
  const LogSink& log_;
};

}  // namespace covey::node
