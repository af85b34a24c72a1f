#pragma once

#include <string>
#include <vector>

namespace covey::runtime {

/// Says why the program cannot be run on this host. Empty if it can, and for a handler's URL,
/// since only a call shows whether that is up.
std::string program_fault(const std::string& program);
/// For a script that begins `#!/usr/bin/env NAME`: says so if this environment's `PATH` lacks NAME.
std::string env_interpreter_fault(const std::string& program,
                                  const std::vector<std::string>& environment);

}  // namespace covey::runtime
