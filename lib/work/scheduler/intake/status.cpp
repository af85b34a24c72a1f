#include "scheduler/intake/status.h"

#include <fmt/format.h>

#include <algorithm>

#include "config/text.h"
#include "scheduler/intake/records.h"
#include "store/pauses.h"

namespace covey::intake {
namespace {

std::optional<WallTime> time_if_set(store::WallTime time) {
  return time == 0 ? std::nullopt : std::optional(WallTime(WallTime::duration(time)));
}

std::map<std::string, Report> running_reports(const store::ClusterSettings& settings,
                                              const std::set<std::string>& running) {
  std::map<std::string, Report> reports = reports_in(settings);
  std::erase_if(reports, [&](const auto& each) { return !running.contains(each.first); });
  return reports;
}

/// Collects the nodes' errors, and names each once.
class NodeErrors {
 public:
  void add(const std::string& node, const std::string& error) {
    if (!error.empty()) nodes_[error].push_back(node);
  }

  /// Adds what the rule itself shows. `served` tells whether any node reports on it.
  std::string text(const store::Rule& rule, const std::set<std::string>& running, bool served) {
    bool declared = false;
    for (const store::RuleValue& value : rule) {
      for (const std::string& node : value.nodes) {
        if (!running.contains(node)) continue;
        declared = true;
        if (&value != &rule.back()) add(node, disagreement(rule));
      }
    }
    std::vector<std::string> lines;
    if (!declared && !served) {
      lines.push_back(fmt::format("no running node has it in its settings; {} had",
                                  fmt::join(rule.back().nodes, ", ")));
    } else if (!served) {
      lines.emplace_back("no running node serves it at present");
    }
    for (const auto& [error, nodes] : nodes_) lines.push_back(config::join(nodes) + ": " + error);
    return config::join(lines, "; ");
  }

 private:
  std::map<std::string, std::vector<std::string>> nodes_;  ///< By error.
};

void add_watchers(IntakeStatus& status, const std::map<std::string, Report>& reports) {
  std::set<std::string> paths;
  // Nodes that share a folder see the same files.
  std::map<std::uint64_t, Report::Intake> by_inode;
  for (const auto& [node, report] : reports) {
    const auto found = report.intakes.find(status.id);
    if (found == report.intakes.end()) continue;
    const Report::Intake& seen = found->second;
    status.nodes.push_back({node, seen.folder, seen.pending, seen.error});
    paths.insert(seen.folder);
    Report::Intake& most = by_inode[seen.inode];
    most.pending = std::max(most.pending, seen.pending);
    most.ignored = std::max(most.ignored, seen.ignored);
  }
  status.folder = config::join({paths.begin(), paths.end()});
  for (const auto& [inode, most] : by_inode) {
    status.pending += most.pending;
    status.ignored += most.ignored;
  }
}

}  // namespace

std::string disagreement(const store::Rule& rule) {
  return fmt::format("its settings here differ from the newer ones of {}, which are obeyed",
                     fmt::join(rule.back().nodes, ", "));
}

std::vector<IntakeStatus> intake_status(const store::ClusterSettings& settings,
                                        const std::set<std::string>& running, store::WallTime now) {
  const std::map<std::string, Report> reports = running_reports(settings, running);
  std::vector<IntakeStatus> all;
  for (const auto& [id, values] : store::rules_of(settings, intake_kind)) {
    const IntakeRule rule = decode_intake_rule(values.back().value);
    const IntakeCounts counts = counts_in(settings, id);
    IntakeStatus& status = all.emplace_back(
        IntakeStatus{.id = id,
                     .pattern = config::join(rule.patterns, ","),
                     .process = rule.process,
                     .order_key = rule.order_key,
                     .taken = counts.taken,
                     .rejected = counts.rejected,
                     .last_taken = time_if_set(counts.last_taken),
                     .last_rejection = counts.last_rejection,
                     .paused = store::is_paused(settings, PauseKind::intake, id, now)});
    add_watchers(status, reports);
    NodeErrors errors;
    for (const IntakeStatus::Watcher& each : status.nodes) errors.add(each.node, each.error);
    status.error = errors.text(values, running, !status.nodes.empty());
  }
  return all;
}

std::vector<ScheduleStatus> schedule_status(const store::ClusterSettings& settings,
                                            const std::set<std::string>& running,
                                            store::WallTime now) {
  const std::map<std::string, Report> reports = running_reports(settings, running);
  std::vector<ScheduleStatus> all;
  for (const auto& [id, values] : store::rules_of(settings, schedule_kind)) {
    const ScheduleRule rule = decode_schedule_rule(values.back().value);
    const ScheduleState state = state_in(settings, id);
    NodeErrors errors;
    bool served = false;
    for (const auto& [node, report] : reports) {
      if (!report.schedules.contains(id)) continue;
      served = true;
      errors.add(node, report.schedules.at(id));
    }
    all.push_back({.id = id,
                   .cron = rule.cron,
                   .zone = rule.zone,
                   .process = rule.process,
                   .order_key = rule.order_key,
                   .missed = missed_words().at(static_cast<std::size_t>(rule.missed)),
                   .overlap = rule.skips_overlap ? "skip" : "allow",
                   .next = time_if_set(state.times == rule.times() ? state.next : 0),
                   .last = time_if_set(state.last),
                   .last_instance = state.last_instance,
                   .started = state.started,
                   .skipped = state.skipped,
                   .last_skip = state.last_skip,
                   .paused = store::is_paused(settings, PauseKind::schedule, id, now),
                   .error = errors.text(values, running, served)});
  }
  return all;
}

}  // namespace covey::intake
