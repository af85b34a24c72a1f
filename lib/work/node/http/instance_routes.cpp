#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "http/instance_filter.h"
#include "http/routes.h"

namespace covey::http {
namespace {

constexpr std::int64_t max_page_size = 10'000;
/// A page's total is counted no further than this, so that it takes little time.
constexpr std::int64_t most_in_total = 10'000;

Json instance_json(const Instance& instance) {
  return {
      {"id", instance.id},
      {"process", instance.process},
      {"version", instance.version},
      {"parent", instance.parent},
      {"key", instance.key},
      {"label", instance.label},
      {"order_key", instance.order_key},
      {"attributes", instance.attributes},
      {"not_before", instance.not_before ? Json(milliseconds_of(*instance.not_before)) : Json()},
      {"state", to_string(instance.state)},
      {"node", instance.node},
      {"queue", instance.queue},
      {"step", instance.step},
      {"step_name", instance.step_name},
      {"error", instance.error},
      {"waits_because", instance.waits_because},
      {"submitted", milliseconds_of(instance.submitted)},
      {"updated", milliseconds_of(instance.updated)},
      {"document_bytes", instance.document_bytes}};
}

Response list_instances(Node& node, const Request& request) {
  InstancePage page;
  page.after = request.integer("after", 0, INT64_MAX).value_or(0);
  page.limit = request.integer("limit", 1, max_page_size).value_or(page.limit);
  page.newest_first = request.flag("newest_first");
  const InstanceFilter filter = read_filter(request);
  const std::vector<Instance> found = node.list(filter, page);
  Json instances = Json::array();
  for (const Instance& instance : found) instances.push_back(instance_json(instance));
  Json answer{{"instances", std::move(instances)},
              {"next", found.size() == page.limit ? Json(found.back().id) : Json()}};
  if (request.flag("total")) {
    const bool whole = page.after == 0 && found.size() < page.limit;
    const std::int64_t total =
        whole ? std::ssize(found) : node.count_up_to(filter, most_in_total + 1);
    answer["total"] = std::min(total, most_in_total);
    answer["total_exact"] = total <= most_in_total;
  }
  return json_response(answer);
}

Response count_instances(Node& node, const Request& request) {
  Json counts = Json::object();
  for (const auto& [state, count] : node.count(read_filter(request))) {
    counts[std::string(to_string(state))] = count;
  }
  return json_response(Json::object({{"counts", std::move(counts)}}));
}

Response show_instance(Node& node, const Request& request) {
  const Instance instance = named_instance(node, request);
  Json shown = instance_json(instance);
  Json& history = shown["history"] = Json::array();
  for (const InstanceEvent& event : node.history(instance.id)) {
    history.push_back({{"time", milliseconds_of(event.time)},
                       {"node", event.node},
                       {"step", event.step},
                       {"outcome", event.outcome},
                       {"seconds", std::chrono::duration<double>(event.took).count()},
                       {"detail", event.detail},
                       {"input", event.has_input}});
  }
  return json_response(shown);
}

Response document_response(const Request& request, std::optional<Bytes> document) {
  if (!document) throw Refusal(404, "there is no instance " + request.subject);
  return {200, "application/octet-stream", std::move(*document)};
}

Response send_document(Node& node, const Request& request) {
  return document_response(request, node.document(read_id(request.subject)));
}

Response send_original(Node& node, const Request& request) {
  return document_response(request, node.original(read_id(request.subject)));
}

Response send_input(Node& node, const Request& request) {
  const std::int64_t event = whole_number(request.required("event"), "event", 0, INT32_MAX);
  std::optional<Bytes> input = node.input(named_instance(node, request).id, event);
  if (input) return document_response(request, std::move(input));
  throw Refusal(404, fmt::format("instance {} has kept no input for that line of its history",
                                 request.subject));
}

Response send_process_data(Node& node, const Request& request) {
  auto data = node.process_data(read_id(request.subject));
  if (!data) throw Refusal(404, "there is no instance " + request.subject);
  // As XML, a browser would run any script that a document had put there.
  return {200, "text/plain; charset=utf-8", Bytes(std::move(*data))};
}

Response send_result(Node& node, const Request& request) {
  const Instance instance = named_instance(node, request);
  if (instance.state == InstanceState::completed) return send_document(node, request);
  throw Refusal(409, fmt::format("instance {} is {}, so it has no result", instance.id,
                                 to_string(instance.state)));
}

}  // namespace

void add_instance_routes(Routes& routes, Node& node) {
  const std::string path = "/api/v1/instances";
  const auto with_node = [&node](auto handler) { return std::bind_front(handler, std::ref(node)); };
  routes.push_back({"GET", path, with_node(list_instances),
                    filter_parameters({"after", "limit", "newest_first", "total"})});
  routes.push_back({"GET", path + "/count", with_node(count_instances), filter_parameters({})});
  routes.push_back({"GET", path + "/*", with_node(show_instance)});
  routes.push_back({"GET", path + "/*/document", with_node(send_document)});
  routes.push_back({"GET", path + "/*/data", with_node(send_process_data)});
  routes.push_back({"GET", path + "/*/result", with_node(send_result)});
  routes.push_back({"GET", path + "/*/original", with_node(send_original)});
  routes.push_back({"GET", path + "/*/input", with_node(send_input), {"event"}});
}

}  // namespace covey::http
