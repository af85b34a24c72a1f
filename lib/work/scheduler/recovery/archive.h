#pragma once

#include <filesystem>
#include <vector>

#include "store/store.h"

namespace covey::scheduler {

/// Writes finished instances of one process, with their documents and history, to a new file of
/// JSON lines under `folder`, and returns once that is on the disk. The folder must exist, so that
/// a missing mount is not taken for an empty archive. Throws `Error` with the cause.
void archive(store::Store& store, const std::vector<store::Instance>& rows,
             const std::filesystem::path& folder);

}  // namespace covey::scheduler
