#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "covey/deployed_plugins.h"
#include "store/store.h"

// An operator's side of deployed plug-ins. `Node` states each call's contract.
namespace covey::node {

DeployedPlugin deploy_plugin(store::Store& store, const std::string& name, std::string_view library,
                             const std::string& sha256);
bool remove_plugin(store::Store& store, const std::string& name);
std::vector<DeployedPlugin> list_plugins(store::Store& store);

/// Returns the SHA-256 of the library, in hexadecimal.
std::string plugin_digest(std::string_view library);

}  // namespace covey::node
