#include <array>
#include <nlohmann/json.hpp>

#include "config/text.h"
#include "http/routes.h"

namespace covey::http {
namespace {

Json plugin_json(const DeployedPlugin& plugin) {
  return {{"name", plugin.name},
          {"sha256", plugin.sha256},
          {"bytes", plugin.bytes},
          {"deployed", milliseconds_of(plugin.deployed)}};
}

Response list_plugins(Node& node, const Request&) {
  constexpr std::array states{"not opted in", "pending", "loaded", "failed"};
  Json plugins = Json::array();
  for (const DeployedPlugin& plugin : node.plugins()) {
    Json nodes = Json::array();
    for (const PluginOnNode& each : plugin.nodes) {
      nodes.push_back({{"node", each.node},
                       {"state", states.at(static_cast<std::size_t>(each.state))},
                       {"detail", each.detail}});
    }
    plugins.push_back(plugin_json(plugin));
    plugins.back()["nodes"] = std::move(nodes);
  }
  return json_response({{"plugins", std::move(plugins)}});
}

Response deploy_plugin(Node& node, const Request& request) {
  const std::optional<std::string> name = request.text("name");
  if (!name) throw ConfigError("name the plug-in");
  const std::optional<std::string> sha256 = request.text("sha256");
  if (sha256 == "") throw ConfigError("sha256 is empty");
  return json_response(
      plugin_json(node.deploy_plugin(*name, request.body.view(), sha256.value_or(""))));
}

Response remove_plugin(Node& node, const Request& request) {
  if (!node.remove_plugin(request.subject))
    throw Refusal(404, "no plug-in named " + config::excerpt(request.subject) + " is deployed");
  return json_response({{"removed", request.subject}});
}

}  // namespace

void add_plugin_routes(Routes& routes, Node& node) {
  routes.push_back({"GET", "/api/v1/plugins", std::bind_front(list_plugins, std::ref(node))});
  routes.push_back({.method = "POST",
                    .path = "/api/v1/plugins",
                    .handler = std::bind_front(deploy_plugin, std::ref(node)),
                    .parameters = {"name", "sha256"},
                    .max_body_bytes = max_plugin_bytes,
                    .takes_file = true});
  routes.push_back(
      {"POST", "/api/v1/plugins/*/remove", std::bind_front(remove_plugin, std::ref(node))});
}

}  // namespace covey::http
