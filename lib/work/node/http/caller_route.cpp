#include <nlohmann/json.hpp>

#include "http/routes.h"

namespace covey::http {

void add_caller_route(Routes& routes) {
  constexpr std::string_view prefix = "/api/v1/";
  std::map<std::string, Role> changes;
  for (const Route& route : routes) {
    if (route.method == "POST") changes[route.path.substr(prefix.size())] = route.least_role();
  }
  const auto describe = [changes](const Request& request) {
    Json allowed = Json::array();
    for (const auto& [path, role] : changes) {
      if (request.role >= role) allowed.push_back(path);
    }
    return json_response(
        {{"who", request.who}, {"role", name_of(request.role)}, {"may", std::move(allowed)}});
  };
  routes.push_back({.method = "GET",
                    .path = "/api/v1/caller",
                    .handler = describe,
                    .store_use = StoreUse::never});
}

}  // namespace covey::http
