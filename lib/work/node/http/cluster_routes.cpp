#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "config/text.h"
#include "http/load_history.h"
#include "http/routes.h"

namespace covey::http {
namespace {

Json node_json(const NodeStatus& node) {
  Json queues = Json::array();
  for (const QueueStatus& queue : node.queues) {
    queues.push_back({{"queue", queues.size() + 1},
                      {"waiting", queue.waiting},
                      {"running", queue.running},
                      {"threads", queue.threads},
                      {"load_factor", queue.load_factor},
                      {"expected_wait", queue.expected_wait ? Json(*queue.expected_wait) : Json()},
                      {"held", queue.held},
                      {"paused", queue.paused},
                      {"closed", queue.closed},
                      {"opens", queue.opens ? Json(milliseconds_of(*queue.opens)) : Json()}});
  }
  const NodeLoad load(node);
  return {{"name", node.name},
          {"site", node.site},
          {"state", to_string(node.state)},
          {"reason", node.reason},
          {"method", node.by_weight ? "weight" : "depth"},
          {"threads", node.threads},
          {"waiting", load.waiting},
          {"running", load.running},
          {"completed", node.completed},
          {"weight", node.weight},
          {"handed_to", node.handed_to},
          {"queues", std::move(queues)}};
}

Json view_json(const ViewRecord& view) {
  return {{"time", milliseconds_of(view.time)},
          {"channel", view.channel},
          {"number", view.number},
          {"members", view.members},
          {"joined", view.joined},
          {"departed", view.departed}};
}

Json missing_json(const MissingNode& node) {
  return {{"name", node.name},
          {"site", node.site},
          {"running", node.running},
          {"reason", node.reason},
          {"since", node.since ? Json(milliseconds_of(*node.since)) : Json()},
          {"stuck", node.stuck}};
}

Json stuck_json(const StuckWork& work) {
  return {{"process", work.process},   {"step", work.step}, {"count", work.count},
          {"at_least", work.at_least}, {"pin", work.pin},   {"reason", work.reason}};
}

template <typename Item>
Json array_of(const std::vector<Item>& items, Json (*convert)(const Item&)) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(convert(item));
  return array;
}

Response show_status(const Node& node) {
  const ClusterStatus status = node.status();
  return json_response({{"node", node.name()},
                        {"ready", node.ready()},
                        {"store", status.store},
                        {"nodes", array_of(status.nodes, node_json)},
                        {"missing", array_of(status.missing, missing_json)},
                        {"stuck", array_of(status.stuck, stuck_json)},
                        {"agents_elsewhere", status.agents_elsewhere},
                        {"warnings", status.warnings},
                        {"stranded", status.stranded},
                        {"in_memory", status.in_memory},
                        {"views", array_of(status.views, view_json)},
                        {"counters", status.counters}});
}

Response show_load(const LoadHistory& history, const Request& request) {
  constexpr auto most = static_cast<std::int64_t>(LoadHistory::capacity);
  Json samples = Json::array();
  for (const auto& sample : history.latest(request.integer("seconds", 1, most).value_or(most))) {
    Json nodes = Json::array();
    for (const NodeLoad& load : sample.nodes) {
      nodes.push_back({{"name", load.name},
                       {"waiting", load.waiting},
                       {"running", load.running},
                       {"completed", load.completed}});
    }
    samples.push_back({{"time", milliseconds_of(sample.time)}, {"nodes", std::move(nodes)}});
  }
  return json_response(Json::object({{"samples", std::move(samples)}}));
}

/// The node that the `on` parameter names.
std::string steered_node(const Request& request) {
  return request.text("on").value_or(this_node);
}

const char* steering_result(const Steered& outcome) {
  if (outcome.error.empty()) return "changed";
  if (!outcome.reached) return "unreached";
  return outcome.answered ? "refused" : "unknown";
}

Response report_steering(const std::vector<Steered>& outcomes) {
  Json nodes = Json::array();
  for (const Steered& each : outcomes)
    nodes.push_back(
        {{"name", each.node}, {"error", each.error}, {"result", steering_result(each)}});
  const auto is_certain = [](const Steered& each) { return each.answered || !each.reached; };
  Response response = json_response(Json::object({{"nodes", std::move(nodes)}}));
  if (std::ranges::none_of(outcomes, [](const Steered& each) { return each.error.empty(); }))
    response.outcome = std::ranges::all_of(outcomes, is_certain) ? "refused" : "failed";
  return response;
}

Response change_settings(Node& node, const Request& request) {
  const Json body = request.object({"settings"});
  const auto given = body.find("settings");
  if (given == body.end() || !given->is_object() || given->empty()) {
    throw ConfigError("settings is an object of keys and their new values");
  }
  std::map<std::string, std::string> settings;
  for (const auto& [key, value] : given->items()) {
    if (value.is_structured() || value.is_null()) {
      throw ConfigError(config::excerpt(key) + " needs a string, a number or a boolean");
    }
    settings[key] = value.is_string() ? value.get<std::string>() : value.dump();
  }
  return report_steering(node.configure(settings, steered_node(request)));
}

Response show_tuning(Node& node, const Request& request) {
  const std::string name = request.text("on").value_or(node.name());
  return json_response({{"node", name}, {"settings", node.tuning(name)}});
}

Response forget_node(Node& node, const Request& request) {
  const std::string name = request.text("name").value_or("");
  if (!node.forget_node(name))
    throw Refusal(404, fmt::format("no node named '{}' is missing", config::excerpt(name)));
  return json_response(Json::object({{"forgotten", name}}));
}

}  // namespace

void add_cluster_routes(Routes& routes, Node& node, const LoadHistory& history) {
  routes.push_back({"GET", "/api/v1/status", [&](const Request&) { return show_status(node); }});
  routes.push_back({"GET",
                    "/api/v1/load",
                    [&](const Request& request) { return show_load(history, request); },
                    {"seconds"}});
  routes.push_back({.method = "POST",
                    .path = "/api/v1/nodes/forget",
                    .handler = std::bind_front(forget_node, std::ref(node)),
                    .parameters = {"name"},
                    .role = Role::operator_});
}

void add_steering_routes(Routes& routes, Node& node) {
  routes.push_back({"GET", "/api/v1/settings", [&](const Request&) {
                      return json_response({{"node", node.name()}, {"settings", node.settings()}});
                    }});
  // It may wait for a peer, and so must not take the threads that serve the status.
  routes.push_back({.method = "GET",
                    .path = "/api/v1/tuning",
                    .handler = std::bind_front(show_tuning, std::ref(node)),
                    .parameters = {"on"},
                    .store_use = StoreUse::briefly});
  const auto change = [&](const Request& request) { return change_settings(node, request); };
  // These changes may be what an operator needs while the store is away, so none waits for it.
  const auto add = [&routes](Route route) {
    route.audit = Audit::deferrable;
    routes.push_back(std::move(route));
  };
  add({"POST", "/api/v1/settings", change, {"on"}});
  for (const bool paused : {true, false}) {
    const auto pause = [&node, paused](const Request& request) {
      const auto queue = static_cast<int>(whole_number(request.subject, "a queue", 1, queue_count));
      return report_steering(
          node.pause_queue(queue, paused, steered_node(request), request.span("for")));
    };
    paused ? add({"POST", "/api/v1/queues/*/pause", pause, {"on", "for"}})
           : add({"POST", "/api/v1/queues/*/resume", pause, {"on"}});
  }
  add({"POST", "/api/v1/drain", [&](const Request&) {
         node.drain();
         return json_response({{"node", node.name()}, {"state", "draining"}}, 202);
       }});
}

}  // namespace covey::http
