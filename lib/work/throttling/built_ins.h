#pragma once

#include <filesystem>

#include "throttling/settings.h"

namespace covey::throttling {

using Throttles = decltype(Extensions::throttles);
using ReleaseHooks = decltype(Extensions::release_hooks);

/// Makes the built-in plug-ins that the settings turn on. They look for `proc` and `sys` under
/// `root`, which tests replace.
Throttles make_built_ins(const Settings& settings, const ReleaseHooks& hooks,
                         const std::filesystem::path& root = "/");

}  // namespace covey::throttling
