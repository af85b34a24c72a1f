#include "http/routes.h"

namespace covey::http {

void reserve_for_documents(Routes& routes, Node& node) {
  for (Route& route : routes) {
    if (route.path != "/api/v1/instances/*/document" &&
        route.path != "/api/v1/instances/*/result") {
      continue;
    }
    route.handler = [&node, send = std::move(route.handler)](const Request& request) {
      const auto instance =
          node.find(whole_number(request.subject, "an instance's id", 1, INT64_MAX));
      if (instance) request.reserve_answer(instance->document_bytes);
      return send(request);
    };
  }
}

}  // namespace covey::http
