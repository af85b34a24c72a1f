#include <nlohmann/json.hpp>

#include "config/text.h"
#include "http/routes.h"

namespace covey::http {
namespace {

Response list_versions(Node& node, const Request& request) {
  const std::optional<std::string> process = request.text("process");
  if (!process) throw ConfigError("name the process");
  Json versions = Json::array();
  for (const ProcessVersion& version : node.versions(*process)) {
    versions.push_back({{"version", version.number},
                        {"current", version.current},
                        {"created", milliseconds_of(version.created)},
                        {"author", version.author},
                        {"nodes", version.nodes},
                        {"steps", version.steps},
                        {"queue", version.queue},
                        {"weight", version.weight},
                        {"recovery", version.recovery}});
  }
  if (versions.empty()) throw Refusal(404, "there is no process " + config::excerpt(*process));
  return json_response({{"process", *process}, {"versions", std::move(versions)}});
}

}  // namespace

void add_process_routes(Routes& routes, Node& node) {
  routes.push_back({"GET",
                    "/api/v1/versions",
                    [&](const Request& request) { return list_versions(node, request); },
                    {"process"}});
  routes.push_back({"POST", reload_path, [&](const Request&) {
                      const std::vector<std::string> warnings = node.reload();
                      return json_response({{"node", node.name()}, {"warnings", warnings}});
                    }});
}

}  // namespace covey::http
