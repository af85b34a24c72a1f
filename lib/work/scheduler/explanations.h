#pragma once

#include <string>
#include <vector>

#include "scheduler/distribution/peers.h"

// These functions tell an operator why work does not run, from what the nodes announce. In each,
// `members` are all running nodes, with this one first.
namespace covey::scheduler {

std::vector<Pin> pins_of(const Catalog& catalog);

/// Says what is wrong with the pin: it names what no node has, none of its nodes can run one of its
/// steps, or a node outside it would run one. Empty if nothing is.
std::string pin_problem(const Pin& pin, const std::vector<Member>& members);
/// The problems of every member's pins.
std::vector<std::string> pin_warnings(const std::vector<Member>& members);

/// Says why no node can start the step of an instance that `owner` has in this queue. Empty if one
/// can, as soon as it has a thread.
std::string why_waiting(const ProcessDefinition& process, const StepDefinition& step, int queue,
                        const std::string& owner, const std::vector<Member>& members);

/// What an instance waits for by its process's own doing, such as a time or a child. Empty if
/// nothing.
std::string own_reason(const store::Instance& row, store::WallTime now);

}  // namespace covey::scheduler
