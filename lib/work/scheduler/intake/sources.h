#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "scheduler/intake/intake.h"
#include "scheduler/intake/schedule.h"

namespace covey::intake {

/// The state machine for a node's intakes and schedules, which are its sources of instances. It
/// declares their rules in the store, runs each under the rule in force, and reports on them.
class Sources {
 public:
  struct Options {
    Settings settings;
    std::string store_identity;
    std::shared_ptr<Files> files = system_files();
    StoreClock clock = &store::Store::now;
  };

  Sources(Options options, scheduler::Scheduler& scheduler, const runtime::LeaseKeeper& lease,
          runtime::Host& host);

  /// Call this often while the scheduler is open.
  void advance();
  /// The settings come into force once they are declared.
  void reload(Settings settings);
  /// Whether the store has the rules of the latest settings.
  bool declared() const { return !proposed_ && !declaring_; }
  /// Whether a node that drains has no reason to wait for it. What is left, any node can finish.
  bool drained() const;
  /// Returns this node's troubles, and those that the other `running` nodes report.
  std::vector<std::string> warnings(const std::set<std::string>& running) const;

 private:
  void declare();
  /// Makes the intakes and schedules those that the node's and the cluster's settings give.
  void follow();
  void follow_intakes();
  void follow_schedules();
  /// Whether these settings are older than this node's latest declaration.
  bool precede_declaration(const store::ClusterSettings& settings) const;
  void note_disagreements();
  Report report() const;
  void publish();

  Options options_;
  scheduler::Scheduler& scheduler_;
  const runtime::LeaseKeeper& lease_;
  runtime::Host& host_;
  Starter starter_;
  Trouble trouble_;

  std::optional<Settings> proposed_;
  bool declaring_ = false;
  bool publishing_ = false;
  TimePoint next_tick_;
  TimePoint next_declaration_;
  TimePoint declared_at_;
  TimePoint next_report_;
  store::ClusterSettings settings_;  ///< The cluster's, as last followed.
  std::string database_identity_;    ///< Known while the node has intakes.
  Report published_;

  std::map<std::string, std::unique_ptr<Intake>> intakes_;
  std::map<std::string, std::unique_ptr<Schedule>> schedules_;
  // Those whose settings have changed live until their calls have returned.
  std::vector<std::unique_ptr<Intake>> old_intakes_;
  std::vector<std::unique_ptr<Schedule>> old_schedules_;
  std::map<std::string, Trouble> disagreements_;  ///< By kind and id.
};

}  // namespace covey::intake
