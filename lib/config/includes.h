#pragma once

#include <filesystem>
#include <optional>

#include "config/properties.h"

namespace covey::config {

/// Returns the file that JPPF's `#!include file PATH` names, or nothing for any other directive.
/// JPPF takes a relative path from its working folder, which is usually the one above the file. So
/// the path is tried from the file's folder, from the folder above, and from the working folder.
/// Throws `ConfigError` if it names no file or two that differ, or if the source is not `file`.
std::optional<std::filesystem::path> included_file(const Property& directive);
/// Whether JPPF takes this for a comment although it looks like an include, as `#! include file a`.
bool resembles_include(const Property& directive);

}  // namespace covey::config
