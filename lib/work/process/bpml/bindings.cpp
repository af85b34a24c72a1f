#include "process/bpml/bindings.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"
#include "process/flow.h"
#include "process/services/types.h"

namespace covey::process::bpml {
namespace {

std::string advice_for(const std::string& participant, const Activity& operation) {
  const bool is_java = std::ranges::any_of(operation.output(), [](const Assign& each) {
    return each.to() == "javaSrc" || each.to() == "javaFile";
  });
  if (is_java || participant == "JavaTask")
    return fmt::format("it runs Java, which must be rewritten; set step.{}.command", participant);
  for (const ServiceType& type : service_types()) {
    const auto heeded = std::ranges::count_if(operation.output(), [&](const Assign& each) {
      return type.heeds(each.to()) && !type.heeds("any name at all");
    });
    const auto named = std::ranges::count_if(operation.output(), std::not_fn(copies_everything));
    if (!type.is_quick && heeded >= 2 && 2 * heeded > named)
      return fmt::format("its parameters suggest service.{}.type={}", participant, type.name);
  }
  return fmt::format("set service.{0}.type, or step.{0}.command", participant);
}

class Checker {
 public:
  Checker(const Flow& flow, const Catalog& catalog, const std::set<std::string>& processes)
      : flow_(flow), catalog_(catalog), processes_(processes) {}

  std::vector<Finding> run() && {
    for (int node = 0; node < flow_.graph().nodes_size(); ++node) {
      const Activity& activity = flow_.activity(node);
      check_properties(activity);
      if (activity.kind() == Activity::OPERATION) check(flow_.graph().nodes(node).step(), activity);
    }
    return std::move(findings_);
  }

 private:
  /// Each text is reported at its first line only.
  void add(Finding::Kind kind, int line, std::string text) {
    if (said_.insert(text).second) findings_.push_back({kind, line, std::move(text)});
  }

  static std::optional<std::string> constant_for(const Activity& operation,
                                                 const std::string& name) {
    const auto found = std::ranges::find(operation.output(), name, &Assign::to);
    if (found == operation.output().end()) return "";
    return found->from().empty() ? std::string(config::trim(found->text()))
                                 : literal_in(found->from());
  }

  void check(const std::string& participant, const Activity& operation) {
    const StepDefinition step = catalog_.participant(participant);
    if (!step.is_available()) {
      if (unbound_.insert(participant).second)
        add(Finding::Kind::unbound, operation.line(),
            fmt::format("{} needs binding: {}", participant, advice_for(participant, operation)));
      return;
    }
    if (step.built_in == nullptr) return;
    for (const Assign& each : operation.output()) check_parameter(step, each);
    if (participant == join_participant && !spawns(operation.partner()))
      add(Finding::Kind::doubtful, operation.line(),
          "this process spawns no child for which this join waits");
    const std::string& type = step.built_in->name;
    if (type == "xslt") need(step, "folder", operation);
    if (const auto pool = constant_for(operation, "pool");
        type == "sql" && pool && !step.parameters.contains("pool"))
      need(step, pool->empty() ? "database" : "pool." + *pool, operation);
    const bool starts = type == "subProcess" || type == "inlineSubProcess";
    const std::string other =
        starts ? constant_for(operation, "WFD_NAME").value_or("") : operation.partner();
    if (!other.empty() && !processes_.contains(other))
      add(Finding::Kind::unbound, operation.line(), unknown_process(other));
  }

  bool spawns(const std::string& child) const {
    for (int node = 0; node < flow_.graph().nodes_size(); ++node) {
      if (flow_.graph().nodes(node).step() == spawn_participant &&
          (child.empty() || flow_.activity(node).partner() == child))
        return true;
    }
    return false;
  }

  void check_parameter(const StepDefinition& step, const Assign& assign) {
    const std::string name = flow_.target(assign.to()).first_name();
    if (name.empty() || name == xml::primary_document) return;
    if (!step.built_in->heeds(name))
      add(Finding::Kind::doubtful, assign.line(), fmt::format("{} ignores {}", step.name, name));
  }

  void need(const StepDefinition& step, const std::string& key, const Activity& operation) {
    if (step.parameters.contains(key)) return;
    add(Finding::Kind::unbound, operation.line(),
        fmt::format("{0} needs service.{0}.{1}", step.name, key));
  }

  void check_properties(const Activity& activity) {
    if (!catalog_.properties_folder.empty()) return;
    for (const auto* assigns : {&activity.output(), &activity.input()}) {
      for (const Assign& each : *assigns) {
        if (!each.from().empty() && each.from().find("sciGlobalProcess") == std::string::npos &&
            flow_.expression(each.from()).functions().contains("sci-get-property"))
          add(Finding::Kind::unbound, each.line(), "sci-get-property needs process.properties");
      }
    }
  }

  const Flow& flow_;
  const Catalog& catalog_;
  const std::set<std::string>& processes_;
  std::vector<Finding> findings_;
  std::set<std::string> said_;
  std::set<std::string> unbound_;
};

}  // namespace

std::vector<Finding> check_bindings(const Flow& flow, const Catalog& catalog,
                                    const std::set<std::string>& processes) {
  return Checker(flow, catalog, processes).run();
}

std::string unknown_process(const std::string& name) {
  return fmt::format("the process {} is not known here", name);
}

std::string title_of(const Flow& flow) {
  return flow.title();
}

std::set<std::string> callable_names(const Catalog& catalog) {
  std::set<std::string> names;
  for (const auto& [name, process] : catalog) {
    names.insert(name);
    if (process.flow) names.insert(process.flow->title());
  }
  return names;
}

bool calls_others(const Flow& flow, const Catalog& catalog) {
  return std::ranges::any_of(flow.graph().nodes(), [&](const stored::Graph::Node& node) {
    const ServiceType* const type = catalog.participant(node.step()).built_in;
    return type != nullptr && (type->name.empty() || type->name.ends_with("ubProcess"));
  });
}

}  // namespace covey::process::bpml
