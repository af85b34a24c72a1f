#include "store/rules.h"

#include <algorithm>

#include "store/cluster_settings.h"
#include "work/rules.pb.h"

namespace covey::store {
namespace {

Rule decode_rule(const std::string& bytes) {
  stored::Rule in;
  if (!in.ParseFromString(bytes)) throw Error("a rule in the store's settings is damaged");
  Rule rule;
  for (const stored::Rule::Value& each : in.values())
    rule.push_back({each.value(), {each.nodes().begin(), each.nodes().end()}});
  return rule;
}

void write_rule(ClusterSettings& settings, const std::string& name, const Rule& rule) {
  stored::Rule out;
  for (const RuleValue& each : rule) {
    if (each.nodes.empty()) continue;
    stored::Rule::Value& copy = *out.add_values();
    copy.set_value(each.value);
    for (const std::string& node : each.nodes) copy.add_nodes(node);
  }
  settings.erase(name);
  if (!out.values().empty()) settings[name] = out.SerializeAsString();
}

void keep_running(Rule& rule, const std::set<std::string>& running) {
  for (RuleValue& each : rule)
    std::erase_if(each.nodes, [&](const std::string& node) { return !running.contains(node); });
}

}  // namespace

std::string rule_setting(const std::string& kind, const std::string& id) {
  return "rule/" + kind + "/" + id;
}

Rule rule_of(const ClusterSettings& settings, const std::string& kind, const std::string& id) {
  const auto found = settings.find(rule_setting(kind, id));
  return found == settings.end() ? Rule() : decode_rule(found->second);
}

std::map<std::string, Rule> rules_of(const ClusterSettings& settings, const std::string& kind) {
  std::map<std::string, Rule> rules;
  for (const auto& [id, bytes] : settings_under(settings, rule_setting(kind, "")))
    rules[id] = decode_rule(bytes);
  return rules;
}

void declare_rules(ClusterSettings& settings, const std::string& kind, const std::string& node,
                   const std::set<std::string>& running,
                   const std::map<std::string, std::string>& values) {
  std::map<std::string, Rule> rules = rules_of(settings, kind);
  for (const auto& [id, value] : values) rules[id];
  for (auto& [id, rule] : rules) {
    std::size_t given_before = 0;
    for (RuleValue& each : rule) given_before += each.nodes.erase(node);
    const auto given = values.find(id);
    if (given_before == 0 && given == values.end()) continue;
    keep_running(rule, running);
    if (given != values.end()) {
      auto same = std::ranges::find(rule, given->second, &RuleValue::value);
      if (same == rule.end()) same = rule.insert(rule.end(), {given->second});
      same->nodes.insert(node);
    }
    write_rule(settings, rule_setting(kind, id), rule);
  }
}

void forget_absent(ClusterSettings& settings, const std::string& kind, const std::string& id,
                   const std::set<std::string>& running) {
  Rule rule = rule_of(settings, kind, id);
  keep_running(rule, running);
  write_rule(settings, rule_setting(kind, id), rule);
}

std::set<std::string> running_nodes(Store& store) {
  const std::string prefix = node_lease("");
  std::set<std::string> names;
  for (const Lease& lease : store.leases(prefix)) names.insert(lease.name.substr(prefix.size()));
  return names;
}

}  // namespace covey::store
