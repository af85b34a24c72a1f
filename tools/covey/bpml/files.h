#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "node/key_source.h"

// What the commands for BPML files share.
namespace covey::tool {

/// The files, with each folder replaced by the `.bpml` files in it. Throws `ConfigError` for a
/// folder that has none.
std::vector<std::filesystem::path> bpml_files(const std::vector<std::string>& paths);

/// A node's processes and participants, with its plug-ins' services. Wrong keys are recorded in
/// `keys`.
process::Catalog read_catalog(config::Settings& keys);

}  // namespace covey::tool
