#pragma once

// For a process that is a subreaper, and so keeps even those descendants that make themselves
// daemons.
namespace covey::tool {

void signal_descendants(int signal);
/// Returns once none is left. One that may not be killed is named on standard error, and awaited.
void kill_descendants();

}  // namespace covey::tool
