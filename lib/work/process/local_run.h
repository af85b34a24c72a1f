#pragma once

#include <string>
#include <vector>

#include "process/definition.h"
#include "process/files.h"

namespace covey::process {

struct LocalResult {
  std::string process_data;
  Bytes document;
  std::vector<store::Event> history;
  /// A sentence for each instance that has not completed, be it the first or one of its children.
  std::vector<std::string> failures;
};

/// Runs one instance of the catalog's process, and all that it starts, on the calling thread and in
/// memory. Pins do not apply. An instance fails where on a node it would wait for something that is
/// missing.
LocalResult run_locally(Catalog catalog, const std::string& process, const std::string& label,
                        Bytes document, CollectedFiles& collected);

}  // namespace covey::process
