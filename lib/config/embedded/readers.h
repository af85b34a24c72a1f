#pragma once

#include "config/written_stack.h"
#include "config/xml_file.h"

// The readers of other products' files. Each takes the stack that the source's selector names, or
// else the one that the product would use, and throws `ConfigError` with the position and the
// cause.
namespace covey::config {

/// Whether it is the root of a file of Infinispan's or Keycloak's, or of a part copied from one.
bool is_infinispan(const XmlElement& root);
WrittenStack read_infinispan(const XmlFile& file, const StackSource& source,
                             const Variables& variables);

/// Whether it is the root of a WildFly server's or domain's file, or a subsystem copied from one.
bool is_wildfly(const XmlElement& root);
WrittenStack read_wildfly(const XmlFile& file, const StackSource& source,
                          const Variables& variables);

}  // namespace covey::config
