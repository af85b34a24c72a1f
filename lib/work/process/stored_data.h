#pragma once

#include <optional>
#include <string>

#include "store/store.h"

namespace covey::process {

/// An instance's process data as it was last saved, indented. While parallel branches run, it is
/// that from which they began. Returns nothing if there is no such instance.
std::optional<std::string> stored_process_data(store::Store& store, store::InstanceId id);

/// Throws `ConfigError` unless the row's own document is what its failed step would get.
void check_correctable(store::Store& store, const store::Instance& row);

}  // namespace covey::process
