#include "node/intake_control.h"

#include <algorithm>

#include "config/text.h"
#include "node/store_access.h"
#include "scheduler/intake/status.h"

namespace covey::node {
namespace {

constexpr Duration manual_run_patience = std::chrono::seconds(2);

std::set<std::string> names_in(const ClusterStatus& status) {
  std::set<std::string> names;
  for (const NodeStatus& node : status.nodes) names.insert(node.name);
  return names;
}

}  // namespace

IntakeControl::Snapshot IntakeControl::snapshot(Reading reading) const {
  if (!store_.shared()) return {};
  if (reading == Reading::from_store)
    return using_store([&] { return Snapshot{store_.settings(), store::running_nodes(store_)}; });
  return loop_.with_scheduler([](EventLoop::Scheduler& scheduler) {
    return Snapshot{scheduler.cluster_settings(), names_in(scheduler.status())};
  });
}

void IntakeControl::add_warnings(ClusterStatus& status) const {
  std::ranges::move(loop_.with_sources([&](intake::Sources& sources) {
    return sources.warnings(names_in(status));
  }),
                    std::back_inserter(status.warnings));
}

std::vector<IntakeStatus> IntakeControl::AllIntakes::status(Reading reading) const {
  const Snapshot read = control.snapshot(reading);
  return intake::intake_status(read.settings, read.running, store::wall_time());
}

std::vector<ScheduleStatus> IntakeControl::AllSchedules::status(Reading reading) const {
  const Snapshot read = control.snapshot(reading);
  return intake::schedule_status(read.settings, read.running, store::wall_time());
}

InstanceId IntakeControl::AllSchedules::run(const std::string& id) {
  const store::Rule values =
      store::rule_of(control.snapshot(Reading::from_store).settings, intake::schedule_kind, id);
  if (values.empty()) throw ConfigError("there is no schedule named " + config::excerpt(id));
  const intake::ScheduleRule rule = intake::decode_schedule_rule(values.back().value);
  Submission submission{rule.process, Bytes(rule.document)};
  // The key makes it safe for the submitter to repeat its commit.
  submission.key = fmt::format("schedule/{}/run-{}", id, store::random_identity());
  submission.label = id + " (run by an operator)";
  submission.order_key = rule.order_key;
  submission.attributes = {{"schedule", id}};
  const InstanceId instance =
      control.submitter_.submit({submission}, Clock::now() + manual_run_patience).front().id;
  try {
    control.store_.edit_settings([&](store::ClusterSettings& settings) {
      intake::ScheduleState state = intake::state_in(settings, id);
      ++state.started;
      state.last = store::wall_time();
      state.last_instance = instance;
      intake::write_state(settings, id, state);
    });
  } catch (const store::Unreachable& error) {
    throw Error(fmt::format("instance {} has started, but the schedule does not know of it: {}",
                            instance, error.what()));
  }
  return instance;
}

}  // namespace covey::node
