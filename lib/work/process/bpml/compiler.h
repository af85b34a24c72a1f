#pragma once

#include "process/bpml/reader.h"
#include "process/xml/tree.h"

namespace covey::process::bpml {

/// Turns a file's `process` element into a graph.
Reading compile(xml::Element process);

}  // namespace covey::process::bpml
