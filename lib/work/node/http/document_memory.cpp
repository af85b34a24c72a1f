#include "http/instance_filter.h"
#include "http/routes.h"

namespace covey::http {

void reserve_for_documents(Routes& routes, Node& node) {
  for (Route& route : routes) {
    const auto ends_in = [&](const char* name) {
      return route.path == std::string("/api/v1/instances/*/") + name;
    };
    if (!ends_in("document") && !ends_in("result") && !ends_in("original") && !ends_in("input"))
      continue;
    // The size of a step's input is not known beforehand, so the larger of the other two stands for
    // it.
    const bool latest = ends_in("document") || ends_in("result");
    route.handler = [&node, latest, send = std::move(route.handler)](const Request& request) {
      if (const auto instance = node.find(read_id(request.subject)))
        request.reserve_answer(
            std::max(instance->document_bytes, latest ? 0 : instance->original_bytes));
      return send(request);
    };
  }
}

}  // namespace covey::http
