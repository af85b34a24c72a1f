#pragma once

#include <sys/types.h>

#include <vector>

// For a process that is a subreaper, and so keeps even those descendants that make themselves
// daemons.
namespace covey::tool {

/// Parents come before their children. The `spared` are left out, with their own descendants.
std::vector<pid_t> list_descendants(const std::vector<pid_t>& spared = {});
void signal_descendants(int signal);
/// Returns once none is left. One that may not be killed is named on standard error, and awaited.
void kill_descendants(const std::vector<pid_t>& spared = {});

}  // namespace covey::tool
