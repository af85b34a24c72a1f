#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "config/settings.h"

namespace covey::node {

/// The absolute paths of the files that a node needs: its settings, its SQLite databases, and
/// the tokens, keys and BPML files that its keys name. A link is listed beside its target.
std::vector<std::filesystem::path> own_files(const config::Settings& keys,
                                             const std::string& store_url);

}  // namespace covey::node
