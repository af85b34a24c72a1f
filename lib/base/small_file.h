#pragma once

#include <string>
#include <string_view>

namespace covey {

/// A key, certificate or site file, of at most 1 MiB. Blocks. Throws `ConfigError`, which names
/// the `attribute` that gave the path.
std::string read_small_file(const std::string& path, std::string_view attribute);

}  // namespace covey
