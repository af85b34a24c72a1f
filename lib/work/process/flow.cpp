#include "process/flow.h"

namespace covey::process {

bool copies_everything(const Assign& assign) {
  return assign.to() == "." && assign.from() == "*";
}

std::optional<std::string> literal_in(std::string_view expression) {
  if (expression.size() < 2 || (expression[0] != '\'' && expression[0] != '"') ||
      expression.find(expression[0], 1) != expression.size() - 1)
    return std::nullopt;
  return std::string(expression.substr(1, expression.size() - 2));
}

Flow::Flow(stored::Graph graph) : graph_(std::move(graph)) {
  check_references();
  for (int node = 0; node < graph_.nodes_size(); ++node) compile(node);
  for (const stored::Flow::Rule& each : graph_.flow().rules()) {
    for (const std::string& condition : each.conditions())
      expressions_.try_emplace(condition, condition);
  }
}

void Flow::check_references() const {
  const stored::Flow& flow = graph_.flow();
  const auto check = [](int index, int last) {
    if (index < 0 || index > last) throw Error("its graph refers to a part that it lacks");
  };
  const int end = graph_.nodes_size();
  if (flow.activities_size() != end) throw Error("its graph lacks activities");
  for (int node = 0; node < end; ++node) {
    const Activity& each = flow.activities(node);
    check(each.scope(), flow.scopes_size());
    check(graph_.nodes(node).next(), each.kind() == Activity::ALL ? end - 1 : end);
    for (const int branch : each.branches()) check(branch, end);
    for (const stored::Flow::Case& option : each.cases()) {
      check(option.rule(), flow.rules_size() - 1);
      check(option.target(), end);
    }
  }
  for (int index = 0; index < flow.scopes_size(); ++index) {
    check(flow.scopes(index).outer(), index);
    for (const auto& handler : flow.scopes(index).handlers()) check(handler.target(), end);
  }
}

void Flow::compile(int node) {
  const Activity& own = activity(node);
  if (graph_.nodes(node).step() == join_participant) joined_.insert(own.partner());
  for (const auto* assigns : {&own.output(), &own.input()}) {
    for (const Assign& assign : *assigns) {
      const std::string name =
          targets_.try_emplace(assign.to(), assign.to()).first->second.first_name();
      writers_[name].push_back(
          {node, own.kind() == Activity::OPERATION && assigns == &own.output()});
      if (!assign.from().empty()) expressions_.try_emplace(assign.from(), assign.from());
      builds_code_ = builds_code_ || name == "sql" || name == "cmdLine" || name.starts_with("parm");
    }
  }
}

std::span<const Flow::Writer> Flow::writers(const std::string& name) const {
  const auto found = writers_.find(name);
  return found == writers_.end() ? std::span<const Writer>() : found->second;
}

bool Flow::joins(const std::string& process) const {
  return joined_.contains(process) || joined_.contains("");
}

bool Flow::consumes_from(const std::string& message, const std::string& sender) const {
  for (int node = 0; node < graph_.nodes_size(); ++node) {
    if (graph_.nodes(node).step() == consume_participant &&
        activity(node).input_message() == message && activity(node).partner() == sender)
      return true;
  }
  return false;
}

}  // namespace covey::process
