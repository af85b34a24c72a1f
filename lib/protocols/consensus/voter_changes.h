#pragma once

#include "consensus/replicator.h"

// How a leader changes the list of voters. Each step adds or removes at most one vote, so a
// majority of the old list and one of the new always share a voter.
namespace covey::raft {

/// Gives the log to each replica that has a listed name and lacks that name's vote, and admits it
/// once it has caught up. The vote of a log that it replaces is taken away first.
void admit_voters(const Context& context, Replicator& leader);

/// Handles VOTERS, ADD_VOTER and REMOVE_VOTER. The outcome is AGAIN until the change is committed.
wire::Outcome manage_voters(const Context& context, Replicator& leader,
                            const wire::Operation& operation);

}  // namespace covey::raft
