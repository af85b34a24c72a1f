#pragma once

#include <memory>
#include <string>

#include "stack/disk.h"

namespace covey {

/// Opens and locks a real folder. It is made if it is missing, and only its owner may read it.
/// Throws `Error`, also if another process or channel has it open.
std::shared_ptr<Disk> open_folder(const std::string& path);

}  // namespace covey
