#include "scheduler/distribution/stuck_survey.h"

#include <algorithm>

#include "scheduler/explanations.h"

namespace covey::scheduler {
namespace {

constexpr Duration stuck_look_interval = std::chrono::milliseconds(250);
constexpr Duration least_survey_rest = std::chrono::seconds(1);
constexpr std::size_t survey_page_rows = 1000;

const StepDefinition* next_step_of(const Binding& binding) {
  const bool known = binding.process && binding.process->has(binding.step);
  return known ? &binding.process->steps[binding.step] : nullptr;
}

}  // namespace

bool StuckSurvey::is_stuck(const Binding& binding) const {
  const StepDefinition* step = next_step_of(binding);
  return step == nullptr || (!binding.process->can_run(binding.step) && !peers_.anyone_can(*step));
}

bool StuckSurvey::any_stuck_in_memory() {
  std::set<const StepDefinition*> seen;
  bool any = false;
  for (int queue = 1; queue <= queue_count; ++queue) {
    table_.take_stranded(queue, [&](const LocalInstance& instance) {
      any = any || (seen.insert(next_step_of(instance)).second && is_stuck(instance));
      return false;
    });
  }
  return any;
}

bool StuckSurvey::advance() {
  if (host_.now() >= next_) {
    next_ = host_.now() + stuck_look_interval;
    if (!found_.empty() || any_stuck_in_memory()) {
      began_ = host_.now();
      next_ = TimePoint::max();
      finding_.clear();
      rows_read_ = 0;
      read(1, 0);
    }
  }
  return std::exchange(changed_, false);
}

void StuckSurvey::read(int queue, store::InstanceId after) {
  const auto rows = std::make_shared<std::vector<store::Instance>>();
  const store::Filter filter{
      .states = {store::State::waiting}, .owner = settings_.node, .queue = queue};
  host_.with_store(
      Lane::chores,
      [rows, filter, after](store::Store& store) {
        *rows = store.list(filter, {after, survey_page_rows});
      },
      [this, queue, rows](const StoreResult& result) {
        if (result.ok()) return take(queue, *rows);
        next_ = host_.now() + least_survey_rest;
      });
}

void StuckSurvey::take(int queue, const std::vector<store::Instance>& rows) {
  std::map<const StepDefinition*, bool> verdicts;
  for (const store::Instance& row : rows) {
    Binding binding = definitions_.bind(row);
    const StepDefinition* step = next_step_of(binding);
    const auto [verdict, added] = verdicts.try_emplace(step);
    if (added) verdict->second = is_stuck(binding);
    if (!verdict->second) continue;
    const std::string title = step != nullptr ? step->title() : "";
    ++finding_.try_emplace({row.process, title}, Group{std::move(binding), queue})
          .first->second.count;
  }
  rows_read_ += std::ssize(rows);
  if (rows_read_ >= most_rows) return finish();
  if (rows.size() == survey_page_rows) return read(queue, rows.back().id);
  queue < queue_count ? read(queue + 1, 0) : finish();
}

void StuckSurvey::finish() {
  cut_short_ = rows_read_ >= most_rows;
  changed_ = !std::ranges::equal(found_, finding_, [](const auto& one, const auto& other) {
    return one.first == other.first && one.second.count == other.second.count;
  });
  found_ = std::exchange(finding_, {});
  // A long backlog must not keep the store busy.
  next_ = host_.now() + std::max(least_survey_rest, 9 * (host_.now() - began_));
}

std::vector<StuckWork> StuckSurvey::report(const std::vector<Member>& members) const {
  std::vector<StuckWork> all;
  for (const auto& [names, group] : found_) {
    if (!is_stuck(group.binding)) continue;
    StuckWork& work =
        all.emplace_back(StuckWork{names.first, names.second, group.count, cut_short_});
    work.reason = "the version of the process cannot be read";
    const StepDefinition* step = next_step_of(group.binding);
    if (step == nullptr) continue;
    work.pin = step->mandatory_nodes.text();
    work.reason = why_waiting(*group.binding.process, *step, group.queue, settings_.node, members);
  }
  std::ranges::stable_sort(all, std::greater(), &StuckWork::count);
  if (all.size() <= most_steps) return all;
  all.resize(most_steps);
  all.back().at_least = true;
  return all;
}

void merge_stuck(std::vector<StuckWork>& all, const std::vector<StuckWork>& more) {
  for (const StuckWork& work : more) {
    const auto same = std::ranges::find_if(all, [&](const StuckWork& each) {
      return each.process == work.process && each.step == work.step;
    });
    if (same == all.end()) {
      all.push_back(work);
      continue;
    }
    same->count += work.count;
    same->at_least = same->at_least || work.at_least;
  }
}

}  // namespace covey::scheduler
