#include "scheduler/cluster_rules.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "store/pauses.h"
#include "store/rules.h"

namespace covey::scheduler {
namespace {

const std::map<std::string, std::string>& own_rules(const Catalog& catalog,
                                                    const std::string& kind) {
  static const std::map<std::string, std::string> none;
  const auto found = catalog.rules.find(kind);
  return found == catalog.rules.end() ? none : found->second;
}

std::string describe_limit(const store::Limit& limit) {
  std::vector<std::string> parts;
  if (limit.concurrency != 0) parts.push_back(fmt::format("{} at once", limit.concurrency));
  if (limit.rate.count != 0) parts.push_back(limit.rate.text());
  return parts.empty() ? "no limit" : fmt::format("{}", fmt::join(parts, " and "));
}

std::set<std::string> nodes_of(const store::Rule& rule) {
  std::set<std::string> nodes;
  for (const store::RuleValue& each : rule) nodes.insert(each.nodes.begin(), each.nodes.end());
  return nodes;
}

}  // namespace

void declare_rules(store::Store& store, const Catalog& catalog, const std::string& node) {
  const std::set<std::string> running = store::running_nodes(store);
  const std::map<std::string, store::WallTime> finished = store.first_finished();
  std::map<std::string, std::optional<store::Retention::Span>> retention;
  for (const auto& [name, keeping] : catalog.keeping) retention[name] = keeping.finished;
  store.edit_settings([&](store::ClusterSettings& stored) {
    auto rules = catalog.rules;
    // A process that is taken out of the settings leaves instances, which must still be archived.
    for (const auto& [process, rule] : store::rules_of(stored, store::archive_rule)) {
      for (const store::RuleValue& each : rule) {
        if (!process.empty() && !catalog.contains(process) && each.nodes.contains(node))
          rules[store::archive_rule].emplace(process, each.value);
      }
    }
    for (const auto& [kind, values] : rules)
      store::declare_rules(stored, kind, node, running, values);
    store::forget_unused_limits(stored);
    store::propose_process_retention(stored, retention, finished);
  });
}

void ClusterRules::tick() {
  if (host_.now() < next_ || std::exchange(reading_, true)) return;
  const auto read = std::make_shared<store::ClusterSettings>();
  host_.with_store(
      Lane::rules, [read](store::Store& store) { *read = store.settings(); },
      [this, read, began = host_.now()](const StoreResult& result) {
        reading_ = false;
        next_ = began + read_interval;
        if (!result.ok()) return;
        known_ = true;
        if (*read != stored_) {
          stored_ = std::move(*read);
          work_out();
        }
        read_(began);
      });
}

void ClusterRules::set_catalog(std::shared_ptr<const Catalog> catalog) {
  if (std::exchange(catalog_, std::move(catalog)) == catalog_) return;
  next_ = {};
  work_out();
}

bool ClusterRules::is_paused(const std::string& process) const {
  const auto found = paused_.find(process);
  return found != paused_.end() && found->second > host_.wall_time();
}

// The node's own limits count at once, since the store may not have been read since it got them.
void ClusterRules::work_out() {
  std::map<std::string, std::set<std::string>> names;
  const auto add = [&](const std::string& step, const std::string& limits) {
    for (std::string& name : store::split_limits(limits)) names[step].insert(std::move(name));
  };
  for (const auto& [step, limits] : own_rules(*catalog_, store::step_limits_rule))
    add(step, limits);
  for (const auto& [step, rule] : store::rules_of(stored_, store::step_limits_rule)) {
    for (const store::RuleValue& each : rule) add(step, each.value);
  }
  process::StepLimits joined;
  for (const auto& [step, limits] : names)
    joined[step] = fmt::format("{}", fmt::join(limits, "\n"));
  step_limits_ =
      joined.empty() ? nullptr : std::make_shared<const process::StepLimits>(std::move(joined));

  paused_.clear();
  for (const store::StoredPause& pause : store::pauses_in(stored_, 0)) {
    if (pause.kind == PauseKind::process) paused_[pause.name] = pause.until;
  }
  const std::vector<std::string> before = std::exchange(warnings_, disagreements());
  for (const std::string& warning : warnings_) {
    if (std::ranges::count(before, warning) == 0) host_.log(LogLevel::warning, warning);
  }
}

std::vector<std::string> ClusterRules::disagreements() const {
  std::vector<std::string> lines;
  for (const auto& [name, rule] : store::rules_of(stored_, store::limit_rule)) {
    store::Limit in_force = store::limit_in(stored_, name, 0);
    in_force.paused = false;
    // What the store has of this node is used, as that is read together with the rest.
    const auto own = std::ranges::find_if(
        rule, [&](const auto& each) { return each.nodes.contains(settings_.node); });
    if (own == rule.end() || store::decode_limit(own->value) == in_force) continue;
    lines.push_back(
        fmt::format("the limit {0} is {1} in this node's settings, but {2} is in force, as {3}",
                    name, describe_limit(store::decode_limit(own->value)), describe_limit(in_force),
                    stored_.contains(store::override_setting(name))
                        ? "an operator has set that; to undo it, run: covey limit reset " + name
                        : "it keeps another node's limit too; see: covey limit list"));
  }
  for (const auto& [step, rule] : store::rules_of(stored_, store::step_limits_rule)) {
    const std::set<std::string> nodes = nodes_of(rule);
    const bool has_step = catalog_->steps.contains(step) || catalog_->participants.contains(step);
    if (rule.size() == 1 && (!has_step || nodes.contains(settings_.node) ||
                             own_rules(*catalog_, store::step_limits_rule).contains(step)))
      continue;
    lines.push_back(fmt::format(
        "the nodes' settings put step {} under different limits, so it obeys all that {} gave; "
        "see: covey limit list",
        step, fmt::join(nodes, ", ")));
  }
  return lines;
}

}  // namespace covey::scheduler
