#include "http/instance_filter.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"
#include "http/routes.h"

namespace covey::http {
namespace {

std::optional<WallTime> read_age(const Request& request, const std::string& name,
                                 std::optional<WallTime> as_of) {
  const std::optional<Duration> age = request.span(name);
  if (!age) return std::nullopt;
  return as_of.value_or(wall_now()) - std::chrono::ceil<std::chrono::milliseconds>(*age);
}

/// An empty value, as from a script's unset variable, is refused.
std::optional<std::string> read_name(const Request& request, const std::string& name) {
  std::optional<std::string> value = request.text(name);
  if (value && value->empty()) throw ConfigError(name + " is empty");
  return value;
}

}  // namespace

std::vector<std::string> filter_parameters(std::vector<std::string> more) {
  more.insert(more.begin(),
              {"id", "state", "process", "key", "label", "order_key", "attribute", "node", "queue",
               "older_than", "newer_than", "submitted_since", "submitted_before"});
  return more;
}

InstanceId read_id(std::string_view text) {
  return whole_number(text, "an instance's id", 1, INT64_MAX);
}

bool allows(const InstanceFilter& filter, InstanceState state) {
  return filter.states.empty() || std::ranges::count(filter.states, state) > 0;
}

StepValues read_attributes(const Request& request) {
  StepValues attributes;
  for (auto [entry, end] = request.query.equal_range("attribute"); entry != end; ++entry) {
    const std::size_t sign = entry->second.find('=');
    if (sign == std::string::npos) throw ConfigError("an attribute is written as NAME=VALUE");
    const std::string name = entry->second.substr(0, sign);
    const std::string value = entry->second.substr(sign + 1);
    if (value.empty())
      throw ConfigError(fmt::format("the attribute {} has no value", config::excerpt(name)));
    if (attributes.emplace(name, value).first->second != value)
      throw ConfigError(fmt::format("the attribute {} is given two values", config::excerpt(name)));
  }
  return attributes;
}

InstanceFilter read_filter(const Request& request, std::optional<WallTime> as_of) {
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
  filter.key = read_name(request, "key");
  filter.label = read_name(request, "label");
  filter.order_key = read_name(request, "order_key");
  filter.attributes = read_attributes(request);
  filter.node = request.text("node");
  if (const auto queue = request.integer("queue", 1, queue_count)) {
    filter.queue = static_cast<int>(*queue);
  }
  filter.updated_before = read_age(request, "older_than", as_of);
  filter.updated_since = read_age(request, "newer_than", as_of);
  filter.submitted_since = request.time("submitted_since");
  filter.submitted_before = request.time("submitted_before");
  return filter;
}

Instance named_instance(Node& node, const Request& request) {
  auto instance = node.find(read_id(request.subject));
  if (!instance) throw Refusal(404, "there is no instance " + request.subject);
  return std::move(*instance);
}

}  // namespace covey::http
