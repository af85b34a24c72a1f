#include <nlohmann/json.hpp>

#include "config/text.h"
#include "http/routes.h"
#include "process/bpml/reader.h"

namespace covey::http {
namespace {

Json number_or_null(const std::optional<int>& number) {
  return number ? Json(*number) : Json();
}

Json override_json(const ProcessOverride& values) {
  return {{"queue", number_or_null(values.queue)}, {"weight", number_or_null(values.weight)}};
}

Response list_versions(Node& node, const Request& request) {
  const std::optional<std::string> process = request.text("process");
  if (!process) throw ConfigError("name the process");
  Json versions = Json::array();
  for (const ProcessVersion& version : node.versions(*process)) {
    versions.push_back({{"version", version.number},
                        {"current", version.current},
                        {"deployed", version.deployed},
                        {"created", milliseconds_of(version.created)},
                        {"author", version.author},
                        {"nodes", version.nodes},
                        {"steps", version.steps},
                        {"queue", version.queue},
                        {"weight", version.weight},
                        {"recovery", version.recovery}});
  }
  if (versions.empty()) throw Refusal(404, "there is no process " + config::excerpt(*process));
  return json_response({{"process", *process},
                        {"versions", std::move(versions)},
                        {"overridden", override_json(node.process_override(*process))}});
}

std::optional<int> small_number(const Request& request, const std::string& name) {
  const auto value = request.integer(name, 1, 9);
  return value ? std::optional(static_cast<int>(*value)) : std::nullopt;
}

Response deploy(Node& node, const Request& request) {
  const Deployment deployment{
      request.text("process").value_or(""),  std::string(request.body.view()),
      small_number(request, "queue"),        small_number(request, "weight"),
      request.text("recovery").value_or(""), request.text("persistence").value_or("")};
  const Deployed deployed = node.deploy(deployment);
  return json_response({{"process", deployment.process},
                        {"version", deployed.version},
                        {"warnings", deployed.warnings}});
}

Response undeploy(Node& node, const Request& request) {
  const std::string process = request.text("process").value_or("");
  if (!node.undeploy(process))
    throw Refusal(404, "no version of " + config::excerpt(process) + " is deployed");
  return json_response({{"process", process}});
}

Response override_process(Node& node, const Request& request) {
  const std::optional<std::string> process = request.text("process");
  if (!process) throw ConfigError("name the process");
  const ProcessOverride values{small_number(request, "queue"), small_number(request, "weight")};
  node.override_process(*process, values);
  return json_response({{"process", *process}, {"overridden", override_json(values)}});
}

Response graph_response(const ProcessGraph& graph) {
  Json activities = Json::array();
  for (const ProcessGraph::Activity& activity : graph.activities) {
    Json edges = Json::array();
    for (const ProcessGraph::Edge& edge : activity.edges)
      edges.push_back({{"to", edge.to}, {"kind", edge.kind}, {"label", edge.label}});
    activities.push_back({{"kind", activity.kind},
                          {"title", activity.title},
                          {"step", activity.step},
                          {"line", activity.line},
                          {"edges", std::move(edges)}});
  }
  return json_response({{"process", graph.process},
                        {"version", graph.version},
                        {"activities", std::move(activities)},
                        {"places", graph.places}});
}

Response show_graph(Node& node, const Request& request) {
  const std::optional<std::string> process = request.text("process");
  if (!process) throw ConfigError("name the process");
  return graph_response(node.graph(*process, request.integer("version", 1, INT64_MAX).value_or(0)));
}

Response show_instance_graph(Node& node, const Request& request) {
  const auto graph = node.graph(whole_number(request.subject, "an instance's id", 1, INT64_MAX));
  if (!graph) throw Refusal(404, "there is no instance " + request.subject + " with a version");
  return graph_response(*graph);
}

}  // namespace

void add_process_routes(Routes& routes, Node& node) {
  routes.push_back({"GET",
                    "/api/v1/versions",
                    [&](const Request& request) { return list_versions(node, request); },
                    {"process"}});
  routes.push_back({.method = "POST",
                    .path = "/api/v1/processes/deploy",
                    .handler = std::bind_front(deploy, std::ref(node)),
                    .parameters = {"process", "queue", "weight", "recovery", "persistence"},
                    .max_body_bytes = process::bpml::max_file_bytes,
                    .takes_file = true});
  routes.push_back({"POST",
                    "/api/v1/processes/undeploy",
                    std::bind_front(undeploy, std::ref(node)),
                    {"process"}});
  routes.push_back({"POST",
                    "/api/v1/processes/override",
                    std::bind_front(override_process, std::ref(node)),
                    {"process", "queue", "weight"}});
  routes.push_back({"GET",
                    "/api/v1/graph",
                    std::bind_front(show_graph, std::ref(node)),
                    {"process", "version"}});
  routes.push_back(
      {"GET", "/api/v1/instances/*/graph", std::bind_front(show_instance_graph, std::ref(node))});
  routes.push_back({"POST", reload_path, [&](const Request&) {
                      const std::vector<std::string> warnings = node.reload();
                      return json_response({{"node", node.name()}, {"warnings", warnings}});
                    }});
}

}  // namespace covey::http
