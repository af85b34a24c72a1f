#pragma once

#include <set>
#include <string>

#include "process/xml/tree.h"

namespace covey::process::xml {

using Names = std::set<std::string>;

/// Makes in `target` the changes that turned `base` into `changed`. New elements with one of the
/// `appended` names are added to those that `target` has. Where `target` has changed the same
/// element in another way, `changed` wins; the result names those elements.
Names merge_changes(Element target, Element base, Element changed, const Names& appended);

/// Copies into `to` those children of `changed` whose like in `base` are different or missing.
void copy_changed_children(Element to, Element base, Element changed);

}  // namespace covey::process::xml
