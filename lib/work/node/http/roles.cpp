#include <map>

#include "http/routes.h"

namespace covey::http {

// A route that can make a node run new code must never be listed here. Settings are not, because
// they can turn on a plug-in's throttle.
void assign_roles(Routes& routes) {
  const std::map<std::string_view, Role> roles = {
      {"/api/v1/instances", Role::submitter},        {"/api/v1/batches", Role::submitter},
      {"/api/v1/queues/*/pause", Role::operator_},   {"/api/v1/queues/*/resume", Role::operator_},
      {"/api/v1/agents/*/trigger", Role::operator_}, {"/api/v1/agents/*/pause", Role::operator_},
      {"/api/v1/agents/*/resume", Role::operator_},  {"/api/v1/agents/*/replay", Role::operator_},
      {"/api/v1/agents/*/dismiss", Role::operator_}, {"/api/v1/drain", Role::operator_},
  };
  for (Route& route : routes) {
    const auto listed = roles.find(route.path);
    if (route.method == "POST" && !route.role && listed != roles.end()) route.role = listed->second;
  }
}

}  // namespace covey::http
