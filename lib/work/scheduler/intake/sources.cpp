#include "scheduler/intake/sources.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "scheduler/intake/status.h"
#include "store/pauses.h"

namespace covey::intake {
namespace {

using namespace std::chrono_literals;

constexpr Duration sources_tick = 10ms;
constexpr Duration report_interval = 500ms;
constexpr Duration declaration_pause = 500ms;
/// Each call has a thread, and they take turns at the store's settings anyway.
constexpr int most_busy_schedules = 4;

using Values = std::map<std::string, std::string>;

/// Returns the rules by kind and id.
std::map<std::string, Values> values_of(const Settings& settings) {
  std::map<std::string, Values> all{{intake_kind, {}}, {schedule_kind, {}}};
  for (const auto& [id, intake] : settings.intakes) all[intake_kind][id] = encode(intake.rule);
  for (const auto& [id, rule] : settings.schedules) all[schedule_kind][id] = encode(rule);
  return all;
}

/// Also removes the records of rules that no node gives any more.
void declare_kind(store::ClusterSettings& settings, const std::string& kind,
                  const std::string& node, const std::set<std::string>& running,
                  const Values& values) {
  const std::map<std::string, store::Rule> before = store::rules_of(settings, kind);
  store::declare_rules(settings, kind, node, running, values);
  for (const auto& [id, rule] : before) {
    if (store::rule_of(settings, kind, id).empty()) forget(settings, kind, id);
  }
}

/// Moves the machines that `keeps` refuses to `old`.
template <typename Machine, typename Keeps>
void retire(std::map<std::string, std::unique_ptr<Machine>>& machines,
            std::vector<std::unique_ptr<Machine>>& old, Keeps keeps) {
  for (auto& [id, machine] : machines) {
    if (!keeps(id, *machine)) old.push_back(std::move(machine));
  }
  std::erase_if(machines, [](const auto& each) { return !each.second; });
}

}  // namespace

Sources::Sources(Options options, scheduler::Scheduler& scheduler,
                 const runtime::LeaseKeeper& lease, runtime::Host& host)
    : options_(std::move(options)),
      scheduler_(scheduler),
      lease_(lease),
      host_(host),
      starter_(scheduler, lease, host),
      trouble_(host, "intakes and schedules") {
  reload(std::exchange(options_.settings, {}));
}

void Sources::reload(Settings settings) {
  if (scheduler_.settings().store_outlives_node) proposed_ = std::move(settings);
}

void Sources::advance() {
  const TimePoint now = host_.now();
  if (now < next_tick_) return;
  next_tick_ = now + sources_tick;
  // A rule may name a process that the same reload has added.
  if (proposed_ && !declaring_ && now >= next_declaration_ && scheduler_.definitions().declared())
    declare();
  const Settings& own = options_.settings;
  const store::ClusterSettings& latest = scheduler_.cluster_settings();
  if ((!own.intakes.empty() || !own.schedules.empty()) && latest != settings_ &&
      !precede_declaration(latest)) {
    settings_ = latest;
    follow();
  }
  std::erase_if(old_intakes_, [](const auto& each) { return !each->busy(); });
  std::erase_if(old_schedules_, [](const auto& each) { return !each->busy(); });
  for (const auto& [id, intake] : intakes_)
    intake->advance(store::is_paused(settings_, PauseKind::intake, id, host_.wall_time()));
  auto busy = std::ranges::count_if(schedules_ | std::views::values, &Schedule::busy);
  for (const auto& [id, schedule] : schedules_) {
    busy -= schedule->busy() ? 1 : 0;
    schedule->advance(busy < most_busy_schedules && starter_.ready());
    busy += schedule->busy() ? 1 : 0;
  }
  if (!publishing_ && !declaring_ && now >= next_report_) publish();
}

void Sources::declare() {
  declaring_ = true;
  const auto own = std::make_shared<Settings>(*std::exchange(proposed_, {}));
  const auto stored = std::make_shared<store::ClusterSettings>();
  const auto database = std::make_shared<std::string>();
  host_.with_store(
      runtime::Lane::rules,
      [own, stored, database, node = lease_.node(), current = published_](store::Store& store) {
        if (!own->intakes.empty()) *database = store.database_identity();
        const std::set<std::string> running = store::running_nodes(store);
        const auto edit = [&](store::ClusterSettings& settings) {
          for (const auto& [kind, values] : values_of(*own))
            declare_kind(settings, kind, node, running, values);
          for (const auto& [other, report] : reports_in(settings)) {
            if (!running.contains(other)) write_report(settings, other, {});
          }
          write_report(settings, node, current);
        };
        // Most nodes have nothing to declare, and need not wait for their turn to write.
        const store::ClusterSettings before = *stored = store.settings();
        edit(*stored);
        if (*stored != before) *stored = store.edit_settings(edit);
      },
      [this, own, stored, database](const runtime::StoreResult& result) {
        declaring_ = false;
        if (!result.ok()) {
          if (!proposed_) proposed_ = *own;
          next_declaration_ = host_.now() + declaration_pause;
          if (!own->intakes.empty() || !own->schedules.empty())
            trouble_.set("their settings are not in force yet: " + store_fault(result));
          return;
        }
        options_.settings = std::move(*own);
        settings_ = std::move(*stored);
        database_identity_ = std::move(*database);
        declared_at_ = host_.now();
        follow();
        next_report_ = {};
      });
}

void Sources::follow() {
  try {
    follow_intakes();
    follow_schedules();
    note_disagreements();
    published_ = reports_in(settings_)[lease_.node()];
    trouble_.set({});
  } catch (const Error& error) {
    trouble_.set(error.what());
  }
}

void Sources::follow_intakes() {
  const scheduler::Settings& node = scheduler_.settings();
  std::map<std::string, Plan> plans;
  for (const auto& [id, own] : options_.settings.intakes) {
    const store::Rule rule = store::rule_of(settings_, intake_kind, id);
    if (rule.empty() || !own.nodes.allows(node.node, node.site)) continue;
    IntakeRule& in_force = (plans[id] = {own, id}).rule = decode_intake_rule(rule.back().value);
    // Deleting cannot be undone, so while nodes disagree the longest time counts.
    for (const store::RuleValue& each : rule) {
      const std::optional<Duration> keep = decode_intake_rule(each.value).keep_done;
      if (in_force.keep_done && (!keep || keep > in_force.keep_done)) in_force.keep_done = keep;
    }
  }
  for (auto& [id, plan] : plans) {
    for (const auto& [other_id, other] : plans) {
      if (other_id != id && other.folder == plan.folder) plan.rivals[other_id] = other.rule;
    }
  }
  retire(intakes_, old_intakes_, [&](const std::string& id, const Intake& intake) {
    return plans.contains(id) && plans.at(id) == intake.plan();
  });
  for (auto& [id, plan] : plans) {
    if (intakes_.contains(id)) continue;
    intakes_[id] = std::make_unique<Intake>(
        std::move(plan), options_.files,
        StoreIdentities{options_.store_identity, database_identity_}, starter_, host_);
  }
}

void Sources::follow_schedules() {
  std::map<std::string, ScheduleRule> rules;
  for (const auto& [id, own] : options_.settings.schedules) {
    const store::Rule rule = store::rule_of(settings_, schedule_kind, id);
    if (!rule.empty()) rules[id] = decode_schedule_rule(rule.back().value);
  }
  retire(schedules_, old_schedules_, [&](const std::string& id, const Schedule& schedule) {
    return rules.contains(id) && rules.at(id) == schedule.rule();
  });
  for (auto& [id, rule] : rules) {
    std::unique_ptr<Schedule>& schedule = schedules_[id];
    if (!schedule)
      schedule = std::make_unique<Schedule>(id, std::move(rule), options_.clock, starter_, host_);
    schedule->follow(state_in(settings_, id));
  }
}

/// The scheduler may have begun to read them before. After a second, a value that is missing has
/// rather been forgotten by another node, which found this one without its lease.
bool Sources::precede_declaration(const store::ClusterSettings& settings) const {
  if (host_.now() - declared_at_ > 1s) return false;
  for (const auto& [kind, values] : values_of(options_.settings)) {
    for (const auto& [id, value] : values) {
      const store::Rule rule = store::rule_of(settings, kind, id);
      const auto own = std::ranges::find(rule, value, &store::RuleValue::value);
      if (own == rule.end() || !own->nodes.contains(lease_.node())) return true;
    }
  }
  return false;
}

void Sources::note_disagreements() {
  std::map<std::string, std::string> found;
  for (const auto& [kind, values] : values_of(options_.settings)) {
    for (const auto& [id, value] : values) {
      const store::Rule rule = store::rule_of(settings_, kind, id);
      // The others have dropped it while this node was without its lease.
      if (rule.empty() && !proposed_ && !declaring_) proposed_ = options_.settings;
      if (!rule.empty() && rule.back().value != value)
        found[fmt::format("{} {}", kind, id)] = disagreement(rule);
    }
  }
  std::erase_if(disagreements_, [&](const auto& each) { return !found.contains(each.first); });
  for (const auto& [subject, text] : found)
    disagreements_.try_emplace(subject, host_, subject).first->second.set(text);
}

Report Sources::report() const {
  Report report;
  for (const auto& [id, intake] : intakes_) report.intakes[id] = intake->report();
  for (const auto& [id, schedule] : schedules_) report.schedules[id] = schedule->trouble().text();
  return report;
}

void Sources::publish() {
  next_report_ = host_.now() + report_interval;
  Report current = report();
  if (current == published_ || !scheduler_.store_trouble().empty()) return;
  publishing_ = true;
  host_.with_store(
      runtime::Lane::rules,
      [current, node = lease_.node()](store::Store& store) {
        store.edit_settings(
            [&](store::ClusterSettings& settings) { write_report(settings, node, current); });
      },
      [this, current](const runtime::StoreResult& result) {
        publishing_ = false;
        if (result.ok()) published_ = current;
      });
}

bool Sources::drained() const {
  const auto works = [](const auto& intake) { return intake->busy() && !intake->hung(); };
  return std::ranges::none_of(intakes_ | std::views::values, works) &&
         std::ranges::none_of(old_intakes_, works);
}

std::vector<std::string> Sources::warnings(const std::set<std::string>& running) const {
  std::vector<std::string> warnings;
  const auto add = [&](const Trouble& trouble) {
    if (!trouble.text().empty()) warnings.push_back(trouble.warning());
  };
  add(trouble_);
  for (const auto& [id, intake] : intakes_) intake->add_warnings(warnings);
  for (const auto& [id, schedule] : schedules_) add(schedule->trouble());
  for (const auto& [subject, trouble] : disagreements_) add(trouble);
  for (const auto& [node, report] : reports_in(scheduler_.cluster_settings())) {
    if (node == lease_.node() || !running.contains(node)) continue;
    for (const auto& [id, intake] : report.intakes) {
      if (!intake.error.empty())
        warnings.push_back(fmt::format("intake {} on {}: {}", id, node, intake.error));
    }
    for (const auto& [id, error] : report.schedules) {
      if (!error.empty()) warnings.push_back(fmt::format("schedule {} on {}: {}", id, node, error));
    }
  }
  return warnings;
}

}  // namespace covey::intake
