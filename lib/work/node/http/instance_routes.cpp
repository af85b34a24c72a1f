#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "config/text.h"
#include "http/routes.h"

namespace covey::http {
namespace {

constexpr std::int64_t max_page_size = 10'000;
constexpr std::int64_t max_age_milliseconds = std::int64_t{100} * 366 * 24 * 3600 * 1000;

std::vector<std::string> filter_parameters(std::vector<std::string> more) {
  more.insert(more.begin(),
              {"id", "state", "process", "key", "node", "queue", "older_than", "newer_than"});
  return more;
}

InstanceId read_id(std::string_view text) {
  return whole_number(text, "an instance's id", 1, INT64_MAX);
}

std::optional<WallTime> read_age(const Request& request, const std::string& name) {
  using std::chrono::milliseconds;
  const auto age = request.integer(name, 0, max_age_milliseconds);
  if (!age) return std::nullopt;
  return std::chrono::floor<milliseconds>(std::chrono::system_clock::now()) - milliseconds(*age);
}

InstanceFilter read_filter(const Request& request) {
  InstanceFilter filter;
  for (const std::string& id : request.list("id")) filter.ids.push_back(read_id(id));
  for (const std::string& name : request.list("state")) {
    const auto state = parse_instance_state(config::lower(name));
    if (!state) {
      throw ConfigError(
          fmt::format("a state is waiting, running, halted, interrupted, completed "
                      "or terminated, not '{}'",
                      config::excerpt(name)));
    }
    filter.states.push_back(*state);
  }
  filter.process = request.text("process");
  filter.key = request.text("key");
  // An empty key is refused, because it would match every instance that has no key.
  if (filter.key && filter.key->empty()) throw ConfigError("key is empty");
  filter.node = request.text("node");
  if (const auto queue = request.integer("queue", 1, queue_count)) {
    filter.queue = static_cast<int>(*queue);
  }
  filter.updated_before = read_age(request, "older_than");
  filter.updated_since = read_age(request, "newer_than");
  return filter;
}

Json instance_json(const Instance& instance) {
  return {{"id", instance.id},
          {"process", instance.process},
          {"version", instance.version},
          {"parent", instance.parent},
          {"key", instance.key},
          {"label", instance.label},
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

Instance named_instance(Node& node, const Request& request) {
  auto instance = node.find(read_id(request.subject));
  if (!instance) throw Refusal(404, "there is no instance " + request.subject);
  return std::move(*instance);
}

Response list_instances(Node& node, const Request& request) {
  InstancePage page;
  page.after = request.integer("after", 0, INT64_MAX).value_or(0);
  page.limit = request.integer("limit", 1, max_page_size).value_or(page.limit);
  page.newest_first = request.flag("newest_first");
  const std::vector<Instance> found = node.list(read_filter(request), page);
  Json instances = Json::array();
  for (const Instance& instance : found) instances.push_back(instance_json(instance));
  return json_response({{"instances", std::move(instances)},
                        {"next", found.size() == page.limit ? Json(found.back().id) : Json()}});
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
                       {"detail", event.detail}});
  }
  return json_response(shown);
}

Response send_document(Node& node, const Request& request) {
  auto document = node.document(read_id(request.subject));
  if (!document) throw Refusal(404, "there is no instance " + request.subject);
  return {200, "application/octet-stream", std::move(*document)};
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

struct InstanceAction {
  const char* name;
  std::size_t (Node::*apply)(const InstanceFilter&);
  const char* applies_to;
};

constexpr InstanceAction instance_actions[] = {
    {"resume", &Node::resume, "a halted or interrupted one"},
    {"restart", &Node::restart, "one that is neither waiting nor running"},
    {"terminate", &Node::terminate, "an unfinished one"},
};

Response act_on_one(Node& node, const InstanceAction& action, const Request& request) {
  if ((node.*action.apply)({.ids = {read_id(request.subject)}}) == 1) {
    return json_response(Json::object({{"changed", 1}}));
  }
  const Instance instance = named_instance(node, request);
  throw Refusal(409, fmt::format("instance {} is {}, and {} applies to {}", instance.id,
                                 to_string(instance.state), action.name, action.applies_to));
}

Response act_on_matches(Node& node, const InstanceAction& action, const Request& request) {
  if (!request.flag("all") && request.query.size() == request.query.count("all")) {
    throw ConfigError("select instances with a filter, or every one with all=true");
  }
  return json_response(Json::object({{"changed", (node.*action.apply)(read_filter(request))}}));
}

/// Another version may have a step that an admin has taken out, so only an admin may choose one.
void require_current_version(Node& node, const InstanceFilter& filter, std::int64_t number) {
  std::set<std::string> processes;
  if (filter.process) {
    processes.insert(*filter.process);
  } else if (!filter.ids.empty()) {
    for (const Instance& each : node.list({.ids = filter.ids}, {.limit = filter.ids.size()}))
      processes.insert(each.process);
  }
  const auto is_target = [&](const ProcessVersion& each) {
    return each.current && each.number == number;
  };
  for (const std::string& process : processes) {
    if (std::ranges::any_of(node.versions(process), is_target)) continue;
    throw Refusal(
        403, fmt::format("version {} is not the current one of {}, so this needs the role admin",
                         number, config::excerpt(process)));
  }
}

Response move_instances(Node& node, const Request& request) {
  const MoveTarget target{request.integer("version", 1, INT64_MAX).value_or(0),
                          request.text("step").value_or("")};
  const InstanceFilter filter = read_filter(request);
  if (target.version != 0 && request.role < Role::admin)
    require_current_version(node, filter, target.version);
  return json_response(Json::object({{"changed", node.move(filter, target)}}));
}

}  // namespace

void add_instance_routes(Routes& routes, Node& node) {
  const std::string path = "/api/v1/instances";
  const auto with_node = [&node](auto handler) { return std::bind_front(handler, std::ref(node)); };
  routes.push_back({"GET", path, with_node(list_instances),
                    filter_parameters({"after", "limit", "newest_first"})});
  routes.push_back({"GET", path + "/count", with_node(count_instances), filter_parameters({})});
  routes.push_back({"GET", path + "/*", with_node(show_instance)});
  routes.push_back({"GET", path + "/*/document", with_node(send_document)});
  routes.push_back({"GET", path + "/*/data", with_node(send_process_data)});
  routes.push_back({"GET", path + "/*/result", with_node(send_result)});
  routes.push_back(
      {"POST", path + "/move", with_node(move_instances), filter_parameters({"version", "step"})});
  for (const InstanceAction& action : instance_actions) {
    routes.push_back(
        {"POST", path + "/*/" + action.name, std::bind_front(act_on_one, std::ref(node), action)});
    routes.push_back({"POST", path + "/" + action.name,
                      std::bind_front(act_on_matches, std::ref(node), action),
                      filter_parameters({"all"})});
  }
}

}  // namespace covey::http
