#include <nlohmann/json.hpp>
#include <set>

#include "http/routes.h"

namespace covey::http {
namespace {

/// Many clients send `{}` where they have nothing to say.
bool says_nothing(const Request& request) {
  try {
    return request.body.empty() || request.object().empty();
  } catch (const ConfigError&) {
    return false;
  }
}

}  // namespace

void assign_store_use(Routes& routes) {
  const std::set<std::string_view> storeless = {"/api/v1/status",   "/api/v1/load",
                                                "/api/v1/settings", "/api/v1/processes",
                                                "/api/v1/agents",   "/api/v1/agents/*"};
  for (Route& route : routes) {
    if (storeless.contains(route.path)) route.store_use = StoreUse::never;
  }
}

void refuse_unread_bodies(Routes& routes) {
  const std::map<std::string_view, std::vector<std::string>> fields = {
      {"/api/v1/settings", {"settings"}},
      {"/api/v1/agents/*/replay", {"keys", "all"}},
      {"/api/v1/agents/*/dismiss", {"keys", "all"}},
  };
  for (Route& route : routes) {
    if (route.method == "GET" || route.is_submission() || route.takes_file) continue;
    if (const auto listed = fields.find(route.path); listed != fields.end())
      route.body_fields = listed->second;
    if (!route.body_fields.empty()) continue;
    route.handler = [handler = std::move(route.handler)](const Request& request) {
      if (says_nothing(request)) return handler(request);
      throw ConfigError("this takes no body; parameters go in the query");
    };
  }
}

}  // namespace covey::http
