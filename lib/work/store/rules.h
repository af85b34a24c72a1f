#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "store/store.h"

// A rule is something that nodes' settings give and the whole cluster obeys, such as a limit. It is
// kept in the cluster's settings, so it also binds nodes that lack it, and outlasts those that
// stop.
namespace covey::store {

struct RuleValue {
  std::string value;
  std::set<std::string>
      nodes;  ///< Those whose settings gave it when they last started or reloaded.
};
/// The different values that nodes give one rule, with the most recently introduced last.
using Rule = std::vector<RuleValue>;

/// Makes `values`, by id, the node's rules of this kind. For each rule that the node gives or gave
/// before, the values of nodes that are not `running` are forgotten.
void declare_rules(ClusterSettings& settings, const std::string& kind, const std::string& node,
                   const std::set<std::string>& running,
                   const std::map<std::string, std::string>& values);
/// Forgets the values that nodes which are not `running` gave this rule.
void forget_absent(ClusterSettings& settings, const std::string& kind, const std::string& id,
                   const std::set<std::string>& running);

/// The rules of this kind, by id.
std::map<std::string, Rule> rules_of(const ClusterSettings& settings, const std::string& kind);
/// Empty if there is no such rule.
Rule rule_of(const ClusterSettings& settings, const std::string& kind, const std::string& id);
/// The name of the setting that holds the rule.
std::string rule_setting(const std::string& kind, const std::string& id);

/// The names of the nodes that hold their leases.
std::set<std::string> running_nodes(Store& store);

}  // namespace covey::store
