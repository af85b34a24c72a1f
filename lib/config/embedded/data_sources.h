#pragma once

#include <string>
#include <vector>

#include "config/embedded/reading.h"

namespace covey::config {

/// Gives a JDBC_PING the connection of the data source that it names, by its
/// `datasource_jndi_name` or else by `name`, which may be empty. `sources` are WildFly's
/// `<datasource>` or Infinispan's `<data-source>` elements. Does nothing to other layers. Throws
/// `ConfigError` if the data source cannot be used.
void connect_data_source(Reading& reading, WrittenLayer& layer, std::string name,
                         const std::vector<XmlElement>& sources);

}  // namespace covey::config
