// The routes that change instances.
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "config/text.h"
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

Response changed_response(std::size_t count) {
  return json_response(Json::object({{"changed", count}}));
}

bool allows(const InstanceFilter& filter, InstanceState state) {
  return filter.states.empty() || std::ranges::count(filter.states, state) > 0;
}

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

/// How many of the filter's instances are in one of the states.
std::int64_t count_in(Node& node, InstanceFilter filter, std::vector<InstanceState> states,
                      bool finished_too) {
  states.insert(states.end(), {InstanceState::halted, InstanceState::interrupted});
  if (finished_too && (!filter.ids.empty() || !filter.states.empty()))
    states.insert(states.end(), {InstanceState::completed, InstanceState::terminated});
  std::erase_if(states, [&](InstanceState state) { return !allows(filter, state); });
  filter.states = states;
  return states.empty() ? 0 : node.count_up_to(filter, INT64_MAX);
}

/// Whether it takes instances whether they wait or run, and whatever their steps change.
bool ignores_progress(const InstanceFilter& filter) {
  return allows(filter, InstanceState::waiting) && allows(filter, InstanceState::running) &&
         !filter.node && !filter.queue && filter.attributes.empty() && !filter.updated_before &&
         !filter.updated_since;
}

/// Leaves out what has come to match since the dry run that gave `as_of`. That is every instance
/// that has changed, unless progress cannot make one match; then it is only the new ones.
InstanceFilter filter_as_of(const Request& request, bool changes_active) {
  const std::optional<WallTime> time = request.time("as_of");
  InstanceFilter filter = read_filter(request, time);
  if (!time) return filter;
  std::optional<WallTime>& bound =
      changes_active && ignores_progress(filter) ? filter.submitted_before : filter.updated_before;
  bound = std::min(bound.value_or(*time), *time);
  return filter;
}

/// Answers a dry run, refuses if the count is not the expected one, and otherwise makes the change.
Response act_after_count(const Request& request, const std::function<std::int64_t()>& count,
                         const std::function<std::size_t()>& act) {
  if (request.flag("dry_run")) {
    const std::int64_t matched = count();
    return json_response({{"matched", matched}, {"as_of", milliseconds_of(wall_now()) + 1}});
  }
  if (const auto expected = request.integer("expect", 0, INT64_MAX)) {
    const std::int64_t matched = count();
    if (matched != *expected)
      throw Refusal(
          409, fmt::format("the filter matches {} by now, and not {}, so nothing was done", matched,
                           *expected));
  }
  return changed_response(act());
}

Response act_on_matches(Node& node, const InstanceAction& action, const Request& request) {
  const auto is_given = [&](const std::string& name) { return request.query.contains(name); };
  if (!request.flag("all") && std::ranges::none_of(filter_parameters({}), is_given))
    throw ConfigError("select instances with a filter, or every one with all=true");
  const InstanceFilter filter = filter_as_of(request, action.changes_active);
  std::vector<InstanceState> active;
  if (action.changes_active) active = {InstanceState::waiting, InstanceState::running};
  return act_after_count(
      request, [&] { return count_in(node, filter, active, action.changes_finished); },
      [&] { return (node.*action.apply)(filter); });
}

Response correct_instance(Node& node, const Request& request) {
  if (request.body.empty()) throw ConfigError("the corrected document is empty");
  if (node.correct(read_id(request.subject), request.body)) return changed_response(1);
  const Instance instance = named_instance(node, request);
  throw Refusal(
      409, fmt::format("instance {} is {}, and only a halted or interrupted one can be corrected",
                       instance.id, to_string(instance.state)));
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
  const InstanceFilter filter = filter_as_of(request, true);
  if (target.version != 0 && request.role < Role::admin)
    require_current_version(node, filter, target.version);
  return act_after_count(
      request, [&] { return count_in(node, filter, {InstanceState::waiting}, true); },
      [&] { return node.move(filter, target); });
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
      filter_parameters({"version", "step", "dry_run", "expect", "as_of"}));
  for (const InstanceAction& action : instance_actions) {
    add(std::string("*/") + action.name, std::bind_front(act_on_one, std::ref(node), action),
        {"state"});
    add(action.name, std::bind_front(act_on_matches, std::ref(node), action),
        filter_parameters({"all", "dry_run", "expect", "as_of"}));
  }
  add("*/correct", std::bind_front(correct_instance, std::ref(node)), {});
  routes.back().max_body_bytes = max_document_bytes;
  routes.back().takes_file = true;
}

}  // namespace covey::http
