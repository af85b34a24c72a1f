#pragma once

#include <string>
#include <vector>

namespace covey::tool {

/// Returns a copy of the program's arguments. It masks possible secrets in the originals, because
/// every user of the host can list those.
std::vector<std::string> take_arguments(int count, char** originals);

}  // namespace covey::tool
