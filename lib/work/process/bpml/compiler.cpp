// Nodes are numbered in the order of the file, so an activity begins at the first node made for it.
#include "process/bpml/compiler.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>

#include "config/text.h"
#include "process/bpml/elements.h"

namespace covey::process::bpml {
namespace {

constexpr int max_nodes = 10'000;
constexpr std::size_t max_nesting = 100;

const std::vector<std::string>& activity_tags() {
  static const std::vector<std::string> tags{"sequence", "choice",    "all",    "repeat",
                                             "assign",   "operation", "spawn",  "join",
                                             "produce",  "consume",   "onFault"};
  return tags;
}

class Compiler {
 public:
  Reading run(xml::Element process) && {
    if (tag_of(process) != "process") {
      in_.wrong(process, fmt::format("the root is <{}>, and not <process>",
                                     config::excerpt(process.name())));
      return {nullptr, std::move(in_.findings)};
    }
    flow_.set_title(in_.name(process, "name", false));
    read_rules(process);
    const Exits exits = complex(process, &Compiler::sequence);
    link(exits, end());
    for (const auto& [name, rule] : rules_) {
      if (!rule.is_used)
        in_.doubtful(rule.element, fmt::format("the rule {} is not used", config::excerpt(name)));
    }
    if (end() > max_nodes)
      in_.wrong(process, fmt::format("a process may have {} activities at most", max_nodes));
    if (in_.any_wrong()) return {nullptr, std::move(in_.findings)};
    drop_unreachable();
    return {std::make_shared<const Flow>(std::move(graph_)), std::move(in_.findings)};
  }

 private:
  using Exits = std::vector<int>;  ///< The nodes whose successor is whatever follows an activity.
  using Children = std::vector<xml::Element>;
  struct Rule {
    int index = 0;
    xml::Element element;
    bool is_used = false;
  };
  struct Enclosing {
    std::string name;
    int first = 0;
    bool is_all = false;
  };

  int end() const { return graph_.nodes_size(); }
  Activity& activity_at(int node) { return *flow_.mutable_activities(node); }
  void link(const Exits& exits, int next) {
    for (const int node : exits) graph_.mutable_nodes(node)->set_next(next);
  }
  static void add(Exits& exits, const Exits& more) {
    exits.insert(exits.end(), more.begin(), more.end());
  }

  int add_node(xml::Element element, Activity::Kind kind, const std::string& participant = {}) {
    stored::Graph::Node& node = *graph_.add_nodes();
    node.set_step(participant);
    node.mutable_on_fault();
    Activity& added = *flow_.add_activities();
    const std::string name = attribute_of(element, "name");
    added.set_kind(kind);
    added.set_label(name.empty() ? std::string(tag_of(element)) : name);
    added.set_line(element.line());
    added.set_scope(scope_);
    return end() - 1;
  }

  int add_scope(bool is_branch) {
    stored::Flow::Scope& scope = *flow_.add_scopes();
    scope.set_outer(scope_);
    scope.set_is_branch(is_branch);
    return flow_.scopes_size();
  }

  void read_rules(xml::Element process) {
    for (const xml::Element child : process.children()) {
      if (tag_of(child) != "rule") continue;
      const stored::Flow::Rule& rule = *flow_.add_rules() = in_.rule(child);
      const auto [known, added] =
          rules_.try_emplace(rule.name(), Rule{flow_.rules_size() - 1, child});
      if (added) continue;
      if (flow_.rules(known->second.index).SerializeAsString() != rule.SerializeAsString())
        in_.wrong(child, fmt::format("another rule is named {} too", config::excerpt(rule.name())));
    }
  }

  Exits activity(xml::Element element, xml::Element parent) {
    const std::string_view tag = tag_of(element);
    in_.name(element, "name", false);
    if (tag == "sequence") return complex(element, &Compiler::sequence);
    if (tag == "choice") return complex(element, &Compiler::choice);
    if (tag == "all") return complex(element, &Compiler::all);
    if (tag == "repeat") return repeat(element);
    if (tag == "operation" || tag == "produce" || tag == "consume") return {exchange(element)};
    if (tag == "spawn" || tag == "join") return {family(element)};
    const int node = add_node(element, Activity::ASSIGN);
    if (tag == "assign") *activity_at(node).add_output() = in_.assign(element);
    if (tag != "assign") in_.misplaced(element, parent, activity_tags());
    return {node};
  }

  /// Compiles an activity that holds others, with its fault handlers.
  Exits complex(xml::Element element, Exits (Compiler::*body)(xml::Element, const Children&)) {
    if (enclosing_.size() > max_nesting) {
      in_.wrong(element, fmt::format("activities may be nested {} deep at most", max_nesting));
      return {};
    }
    const bool is_handler = tag_of(element) == "onFault";
    is_handler ? in_.expect(element, {"code"}) : in_.expect(element, {});
    Children children;
    Children handlers;
    for (const xml::Element child : element.children()) {
      if (tag_of(child) == "rule" && enclosing_.empty()) continue;
      (tag_of(child) == "onFault" ? handlers : children).push_back(child);
    }
    const int outer = scope_;
    if (!handlers.empty()) scope_ = add_scope(false);
    enclosing_.push_back({attribute_of(element, "name"), end()});
    Exits exits = (this->*body)(element, children);
    const int own = std::exchange(scope_, outer);
    for (const xml::Element each : handlers) add(exits, handler(each, own));
    enclosing_.pop_back();
    return exits;
  }

  Exits handler(xml::Element element, int scope) {
    const std::string code = attribute_of(element, "code");
    auto& handlers = *flow_.mutable_scopes(scope - 1)->mutable_handlers();
    if (std::ranges::count(handlers, code, &stored::Flow::Scope::Handler::code) > 0)
      in_.doubtful(element, "this handler never runs, since an earlier one takes the same faults");
    stored::Flow::Scope::Handler& added = *handlers.Add();
    added.set_code(code);
    added.set_target(end());
    return complex(element, &Compiler::sequence);
  }

  Exits sequence(xml::Element element, const Children& children) {
    if (children.empty()) {
      if (tag_of(element) == "process") in_.wrong(element, "<process> has no activity");
      return {add_node(element, Activity::JUMP)};
    }
    Exits exits;
    for (const xml::Element child : children) {
      link(exits, end());
      exits = activity(child, element);
    }
    return exits;
  }

  Exits choice(xml::Element element, const Children& children) {
    const int node = add_node(element, Activity::CHOICE);
    Exits exits{node};
    Children cases;
    std::multimap<std::string, int> targets;
    for (const xml::Element child : children) {
      if (tag_of(child) == "select") {
        in_.expect(child, {});
        std::ranges::copy(child.children(), std::back_inserter(cases));
        continue;
      }
      targets.emplace(attribute_of(child, "name"), end());
      add(exits, activity(child, element));
    }
    if (cases.empty()) in_.wrong(element, "<choice> needs a <select> with a <case>");
    for (const xml::Element each : cases) *activity_at(node).add_cases() = read_case(each, targets);
    return exits;
  }

  stored::Flow::Case read_case(xml::Element element,
                               const std::multimap<std::string, int>& targets) {
    stored::Flow::Case result;
    if (tag_of(element) != "case") {
      in_.wrong(element, "<select> holds only <case>");
      return result;
    }
    in_.expect(element, {"ref", "activity", "negative"});
    result.set_negative(in_.flag(element, "negative"));
    result.set_activity(in_.name(element, "activity", true));
    const std::string name = in_.name(element, "ref", true);
    if (const auto rule = rules_.find(name); rule != rules_.end()) {
      rule->second.is_used = true;
      result.set_rule(rule->second.index);
    } else if (!name.empty()) {
      in_.wrong(element, "there is no rule " + config::excerpt(name));
    }
    const std::size_t count = targets.count(result.activity());
    if (count > 0) result.set_target(targets.lower_bound(result.activity())->second);
    if (count > 1)
      in_.doubtful(element, "the choice has several activities of this name; the first is taken");
    if (count == 0 && !result.activity().empty())
      in_.wrong(element, "the choice has no activity " + config::excerpt(result.activity()));
    return result;
  }

  Exits all(xml::Element element, const Children& children) {
    const int node = add_node(element, children.empty() ? Activity::JUMP : Activity::ALL);
    if (children.empty()) return {node};
    Exits exits{node};
    enclosing_.back().is_all = true;
    for (const xml::Element child : children) {
      activity_at(node).add_branches(end());
      const int outer = std::exchange(scope_, add_scope(true));
      add(exits, activity(child, element));
      scope_ = outer;
    }
    enclosing_.back().is_all = false;
    link(exits, end());
    return {add_node(element, Activity::MERGE)};
  }

  Exits repeat(xml::Element element) {
    in_.expect(element, {"ref"});
    const int node = add_node(element, Activity::JUMP);
    const std::string name = in_.name(element, "ref", true);
    for (const Enclosing& each : enclosing_ | std::views::reverse) {
      if (each.is_all) break;
      if (each.name != name) continue;
      link({node}, each.first);
      return {};
    }
    const bool exists = std::ranges::count(enclosing_, name, &Enclosing::name) > 0;
    in_.wrong(element, exists ? "a repeat cannot leave a branch of <all>"
                              : fmt::format("no activity named {} encloses this repeat",
                                            config::excerpt(name)));
    return {};
  }

  int exchange(xml::Element element) {
    in_.expect(element, {});
    const int node = add_node(element, Activity::OPERATION);
    Activity& added = activity_at(node);
    const std::string participant = in_.exchange(element, added);
    const std::string_view tag = tag_of(element);
    if (tag != "operation") added.set_partner(participant);
    // A sender must know whether its message goes to a consume that names it.
    if (tag == "consume" &&
        names_sender_.try_emplace(added.input_message(), !participant.empty()).first->second ==
            participant.empty())
      in_.wrong(element, "either every <consume> of this message must name a participant, or none");
    if (tag == "operation" && attribute_of(element, "name").empty()) added.set_label(participant);
    graph_.mutable_nodes(node)->set_step(tag == "operation" ? participant
                                         : tag == "produce" ? produce_participant
                                                            : consume_participant);
    return node;
  }

  int family(xml::Element element) {
    in_.expect(element, {"ref"});
    const bool spawns = tag_of(element) == "spawn";
    const int node =
        add_node(element, Activity::OPERATION, spawns ? spawn_participant : join_participant);
    activity_at(node).set_partner(in_.name(element, "ref", spawns));
    for (const xml::Element child : element.children()) in_.misplaced(child, element, {});
    return node;
  }

  std::vector<bool> reachable() const {
    std::vector<bool> seen(static_cast<std::size_t>(end()));
    for (std::vector<int> open{0}; !open.empty();) {
      const int node = open.back();
      open.pop_back();
      if (node == end() || seen[node]) continue;
      seen[node] = true;
      const Activity& each = flow_.activities(node);
      open.push_back(graph_.nodes(node).next());
      open.insert(open.end(), each.branches().begin(), each.branches().end());
      for (const stored::Flow::Case& option : each.cases()) open.push_back(option.target());
      for (int scope = each.scope(); scope != 0; scope = flow_.scopes(scope - 1).outer()) {
        for (const auto& handler : flow_.scopes(scope - 1).handlers())
          open.push_back(handler.target());
      }
    }
    return seen;
  }

  /// What never runs needs no binding.
  void drop_unreachable() {
    const std::vector<bool> seen = reachable();
    for (int node = 0; node < end(); ++node) {
      if (seen[node]) continue;
      Activity& each = activity_at(node);
      if (seen[node - 1])
        in_.findings.push_back({Finding::Kind::doubtful, each.line(),
                                "nothing leads to this activity, so it never runs"});
      graph_.mutable_nodes(node)->clear_step();
      each.set_kind(Activity::JUMP);
      each.clear_output();
      each.clear_input();
    }
  }

  Elements in_;
  stored::Graph graph_;
  stored::Flow& flow_ = *graph_.mutable_flow();
  std::map<std::string, Rule> rules_;
  std::map<std::string, bool> names_sender_;  ///< By the message that is consumed.
  std::vector<Enclosing> enclosing_;
  int scope_ = 0;
};

}  // namespace

Reading compile(xml::Element process) {
  return Compiler().run(process);
}

}  // namespace covey::process::bpml
