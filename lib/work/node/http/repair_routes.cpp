// The routes that change instances.
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "config/text.h"
#include "http/bulk_change.h"
#include "http/instance_filter.h"
#include "http/routes.h"

namespace covey::http {
namespace {

struct InstanceAction {
  const char* name;
  std::size_t (Node::*apply)(const InstanceFilter&);
  const char* applies_to;
  bool changes_active = false;
  bool changes_finished = false;  ///< If the filter names their ids or states.
};

constexpr InstanceAction instance_actions[] = {
    {"resume", &Node::resume, "a halted or interrupted one"},
    {"restart", &Node::restart, "one that is neither waiting nor running", false, true},
    {"terminate", &Node::terminate, "an unfinished one", true},
    {"skip", &Node::skip, "a halted or interrupted one"},
};

Response act_on_one(Node& node, const InstanceAction& action, const Request& request) {
  InstanceFilter filter = read_filter(request);
  filter.ids = {read_id(request.subject)};
  if ((node.*action.apply)(filter) == 1) return changed_response(1);
  const Instance instance = named_instance(node, request);
  throw Refusal(409, allows(filter, instance.state)
                         ? fmt::format("instance {} is {}, and {} applies to {}", instance.id,
                                       to_string(instance.state), action.name, action.applies_to)
                         : fmt::format("instance {} is {} by now, so nothing was done", instance.id,
                                       to_string(instance.state)));
}

Response act_on_matches(Node& node, const InstanceAction& action, const Request& request) {
  const auto is_given = [&](const std::string& name) { return request.query.contains(name); };
  if (!request.flag("all") && std::ranges::none_of(filter_parameters({}), is_given))
    throw ConfigError("select instances with a filter, or every one with all=true");
  using enum InstanceState;
  BulkChange change{{halted, interrupted}, std::bind_front(action.apply, std::ref(node))};
  if (action.changes_active) change.states.insert(change.states.end(), {waiting, running});
  if (action.changes_finished) change.states.insert(change.states.end(), {completed, terminated});
  return run_bulk_change(node, request, change);
}

Response correct_instance(Node& node, const Request& request) {
  if (request.body.empty()) throw ConfigError("the corrected document is empty");
  if (node.correct(read_id(request.subject), request.body)) return changed_response(1);
  const Instance instance = named_instance(node, request);
  throw Refusal(
      409, fmt::format("instance {} is {}, and only a halted or interrupted one can be corrected",
                       instance.id, to_string(instance.state)));
}

/// Returns -1 if the process has none.
std::int64_t current_version(Node& node, const std::string& process) {
  const std::vector<ProcessVersion> versions = node.versions(process);
  const auto found = std::ranges::find_if(versions, &ProcessVersion::current);
  return found == versions.end() ? -1 : found->number;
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
  for (const std::string& process : processes) {
    if (current_version(node, process) == number) continue;
    throw Refusal(
        403, fmt::format("version {} is not the current one of {}, so this needs the role admin",
                         number, config::excerpt(process)));
  }
}

Response move_instances(Node& node, const Request& request) {
  const MoveTarget target{request.integer("version", 1, INT64_MAX).value_or(0),
                          request.text("step").value_or("")};
  const InstanceFilter filter = read_filter(request);
  if (filter.ids.empty() && !filter.process)
    throw ConfigError("name the instances by id or by process");
  if (target.version != 0 && request.role < Role::admin)
    require_current_version(node, filter, target.version);
  std::map<std::string, std::int64_t> targets;
  const auto would_move = [&](const Instance& instance) {
    const auto [at, is_new] = targets.try_emplace(instance.process, target.version);
    if (is_new && target.version == 0) at->second = current_version(node, instance.process);
    return !target.step.empty() || instance.version != at->second;
  };
  using enum InstanceState;
  return run_bulk_change(node, request,
                         {{waiting, halted, interrupted, completed, terminated},
                          [&](const InstanceFilter& matches) { return node.move(matches, target); },
                          would_move});
}

}  // namespace

void add_repair_routes(Routes& routes, Node& node, std::size_t max_document_bytes) {
  const auto add = [&](const std::string& name, auto handler, std::vector<std::string> parameters) {
    routes.push_back({.method = "POST",
                      .path = "/api/v1/instances/" + name,
                      .handler = std::move(handler),
                      .parameters = std::move(parameters),
                      .role = Role::operator_});
  };
  add("move", std::bind_front(move_instances, std::ref(node)),
      filter_parameters({"version", "step", "dry_run", "expect", "counted"}));
  for (const InstanceAction& action : instance_actions) {
    add(std::string("*/") + action.name, std::bind_front(act_on_one, std::ref(node), action),
        {"state"});
    add(action.name, std::bind_front(act_on_matches, std::ref(node), action),
        filter_parameters({"all", "dry_run", "expect", "counted"}));
  }
  add("*/correct", std::bind_front(correct_instance, std::ref(node)), {});
  routes.back().max_body_bytes = max_document_bytes;
  routes.back().takes_file = true;
}

}  // namespace covey::http
