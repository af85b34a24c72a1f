#pragma once

#include <map>
#include <string>
#include <vector>

#include "scheduler/intake/batch.h"
#include "store/store.h"

// What intakes and schedules keep in the cluster's settings. The decoders throw `Error` for damage.
namespace covey::intake {

/// The kinds of their rules, for `store/rules.h`.
inline constexpr const char* intake_kind = "intake";
inline constexpr const char* schedule_kind = "schedule";

std::string encode(const IntakeRule& rule);
std::string encode(const ScheduleRule& rule);
std::string encode(const Batch& batch);
IntakeRule decode_intake_rule(const std::string& bytes);
ScheduleRule decode_schedule_rule(const std::string& bytes);
Batch decode_batch(const std::string& bytes);

struct IntakeCounts {
  std::int64_t taken = 0;
  std::int64_t rejected = 0;
  store::WallTime last_taken = 0;
  std::string last_rejection;
};

IntakeCounts counts_in(const store::ClusterSettings& settings, const std::string& id);
/// Adds one batch's counts, unless that has been done.
void count_batch(store::ClusterSettings& settings, const std::string& id, const std::string& token,
                 const IntakeCounts& more);

/// Times are zero for none.
struct ScheduleState {
  std::int64_t revision = 0;    ///< Rises with every change.
  std::string times;            ///< The `ScheduleRule::times` for which `next` was planned.
  store::WallTime decided = 0;  ///< Every tick up to this time is started, owed or skipped.
  store::WallTime next = 0;
  /// Ticks whose instances may not have been stored yet. Any node may store them, by `owed_rule`.
  std::vector<store::WallTime> owed;
  ScheduleRule owed_rule;
  store::WallTime last = 0;
  store::InstanceId last_instance = 0;
  std::int64_t started = 0;
  std::int64_t skipped = 0;
  std::string last_skip;
};

ScheduleState state_in(const store::ClusterSettings& settings, const std::string& id);
/// Raises the state's revision, and writes it.
void write_state(store::ClusterSettings& settings, const std::string& id, ScheduleState& state);
/// Removes the counts of an intake, or the state of a schedule.
void forget(store::ClusterSettings& settings, const std::string& kind, const std::string& id);

/// What one node knows of its intakes and schedules, and the others cannot see.
struct Report {
  struct Intake {
    std::string folder;
    std::uint64_t inode = 0;  ///< Tells apart the folders that nodes have under one path.
    std::int64_t pending = 0;
    std::int64_t ignored = 0;
    std::string error;

    bool operator==(const Intake&) const = default;
  };

  std::map<std::string, Intake> intakes;
  std::map<std::string, std::string> schedules;  ///< The error of each, which is usually empty.

  bool operator==(const Report&) const = default;
};

/// By node. Those of nodes that have stopped may be among them.
std::map<std::string, Report> reports_in(const store::ClusterSettings& settings);
/// An empty report is removed.
void write_report(store::ClusterSettings& settings, const std::string& node, const Report& report);

}  // namespace covey::intake
