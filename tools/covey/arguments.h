#pragma once

#include <string>
#include <vector>

namespace covey::tool {

/// Returns the program's arguments, and masks what may be secret in the originals, which every user
/// of the host can list.
std::vector<std::string> take_arguments(int count, char** originals);

}  // namespace covey::tool
