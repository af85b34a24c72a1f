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
  for (const Activity& each : graph_.flow().activities()) compile(each);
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

void Flow::compile(const Activity& activity) {
  for (const auto* assigns : {&activity.output(), &activity.input()}) {
    for (const Assign& assign : *assigns) {
      const std::string name =
          targets_.try_emplace(assign.to(), assign.to()).first->second.first_name();
      written_.insert(name);
      if (!assign.from().empty()) expressions_.try_emplace(assign.from(), assign.from());
      builds_code_ = builds_code_ || name == "sql" || name == "cmdLine" || name.starts_with("parm");
    }
  }
}

bool Flow::joins(const std::string& process) const {
  for (int node = 0; node < graph_.nodes_size(); ++node) {
    const std::string& partner = activity(node).partner();
    if (graph_.nodes(node).step() == join_participant && (partner.empty() || partner == process))
      return true;
  }
  return false;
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
