#pragma once

#include <set>
#include <string>
#include <vector>

#include "covey/intake.h"
#include "store/rules.h"

// Makes the cluster's status from its settings. `running` names the nodes whose reports count.
namespace covey::intake {

std::vector<IntakeStatus> intake_status(const store::ClusterSettings& settings,
                                        const std::set<std::string>& running, store::WallTime now);
std::vector<ScheduleStatus> schedule_status(const store::ClusterSettings& settings,
                                            const std::set<std::string>& running,
                                            store::WallTime now);

/// What a node says whose own settings give another value than the one in force.
std::string disagreement(const store::Rule& rule);

}  // namespace covey::intake
