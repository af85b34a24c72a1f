#pragma once

#include "covey/controls.h"
#include "node/stored_versions.h"

namespace covey::node {

/// Carries `Controls` out in the store.
class ClusterControls final : public Controls {
 public:
  ClusterControls(std::string node, EventLoop& loop, store::Store& store, StoredVersions& versions)
      : node_(std::move(node)), loop_(loop), store_(store), versions_(versions) {}

  void pause(PauseKind kind, const std::string& name, std::optional<Duration> time) override;
  bool resume(PauseKind kind, const std::string& name) override;
  std::vector<PauseStatus> pauses() override;
  std::vector<LimitStatus> limits() override;
  void set_limit(const std::string& name, std::optional<std::int64_t> concurrency,
                 const std::optional<std::string>& rate) override;
  void reset_limit(const std::string& name) override;
  std::vector<HeldKey> held_keys() override;
  InstanceId signal(const std::string& key, Bytes data) override;
  std::vector<SignalStatus> signals(const InstancePage& page) override;
  bool discard_signal(const std::string& key) override;
  std::vector<UnfinishedCount> unfinished() override;
  std::map<std::string, ProcessCounters> counters() override;

 private:
  /// Throws `ConfigError`, with the names that there are, unless the cluster has this one.
  void require_known(PauseKind kind, const std::string& name);
  /// Repeats the commit for a while if the store does not answer, since a caller cannot tell
  /// whether a repeat of its own would send a second signal.
  store::Outcomes commit_signal(store::Transaction transaction);

  const std::string node_;
  EventLoop& loop_;
  store::Store& store_;
  StoredVersions& versions_;
};

}  // namespace covey::node
