#pragma once

#include <set>
#include <string>
#include <vector>

#include "process/bpml/reader.h"
#include "process/definition.h"

namespace covey::process::bpml {

/// What the process needs that the settings lack, and which of its parameters are ignored or risky.
/// `processes` has the names by which others can be called.
std::vector<Finding> check_bindings(const Flow& flow, const Catalog& catalog,
                                    const std::set<std::string>& processes);

/// The text of the finding for a process that is not among them.
std::string unknown_process(const std::string& name);
/// The name that the file itself gives.
std::string title_of(const Flow& flow);
/// The names by which the catalog's processes can be called.
std::set<std::string> callable_names(const Catalog& catalog);
/// Whether it starts other processes, or sends them messages.
bool calls_others(const Flow& flow, const Catalog& catalog);

}  // namespace covey::process::bpml
