#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "process/task.h"
#include "scheduler/settings.h"

namespace covey::scheduler {

/// Stores the catalog's rules and retention as this node's. Safe to repeat.
void declare_rules(store::Store& store, const Catalog& catalog, const std::string& node);

/// Follows the store's settings, which hold what the whole cluster obeys.
class ClusterRules {
 public:
  static constexpr Duration read_interval = std::chrono::milliseconds(250);

  /// `read` is called after each read, with the time at which it began.
  ClusterRules(const Settings& settings, Host& host, std::function<void(TimePoint)> read)
      : settings_(settings), host_(host), read_(std::move(read)) {}

  void tick();
  void set_catalog(std::shared_ptr<const Catalog> catalog);
  /// Whether the store has been read, as it must be before any work starts.
  bool known() const { return known_; }
  const store::ClusterSettings& stored() const { return stored_; }
  /// Null while no step has a limit.
  const std::shared_ptr<const process::StepLimits>& step_limits() const { return step_limits_; }
  bool is_paused(const std::string& process) const;
  /// Names the limits whose values in force are not those of this node's settings.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  void work_out();
  std::vector<std::string> disagreements() const;

  const Settings& settings_;
  Host& host_;
  const std::function<void(TimePoint)> read_;
  std::shared_ptr<const Catalog> catalog_ = std::make_shared<const Catalog>();
  store::ClusterSettings stored_;
  std::shared_ptr<const process::StepLimits> step_limits_;
  std::map<std::string, store::WallTime> paused_;  ///< By process, until when.
  std::vector<std::string> warnings_;
  bool known_ = false;
  bool reading_ = false;
  TimePoint next_;
};

}  // namespace covey::scheduler
