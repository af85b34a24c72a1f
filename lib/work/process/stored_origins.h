#pragma once

#include "process/origins.h"
#include "process/xml/tree.h"
#include "work/process.pb.h"

// `Origins` as they are saved, and sent to other instances.
namespace covey::process {

using StoredOrigins = google::protobuf::RepeatedPtrField<stored::Origin>;

/// Moves to `out` the entries of `known` whose text some element or attribute in the tree has.
void put_origins(StoredOrigins& out, Origins::Table& known, xml::Element tree);
Origins::Table origins_in(const StoredOrigins& stored);

}  // namespace covey::process
