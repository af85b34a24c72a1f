#pragma once

#include <string>
#include <vector>

#include "config/settings.h"
#include "covey/extensions.h"
#include "process/definition.h"
#include "runtime/environment.h"
#include "stack/note.h"

namespace covey::process {

/// The values of `process.NAME.recovery`, in the order of `store::Recovery`.
const std::vector<std::string>& recovery_levels();

/// Reads `process.*`, `step.*` and `service.*`, and the BPML files that they name. Faults are
/// recorded in `keys`; a step that this node lacks is only noted, since another node may have it.
Catalog read_processes(config::Settings& keys, const Extensions& extensions,
                       std::shared_ptr<const runtime::SecretVariables> secrets,
                       std::vector<Note>& notes);

}  // namespace covey::process
