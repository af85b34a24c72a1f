#include "protocols/membership/merge.h"

#include <algorithm>
#include <optional>
#include <set>

#include "base/limits.h"
#include "covey/error.h"
#include "protocols/control.h"
#include "stack/registry.h"
#include "stack/signals.h"
#include "stack/timer.h"

namespace covey {
namespace {

/// Time for the answers of several groups to come in, so that one merge can unite them all.
constexpr Duration gathering_time = std::chrono::milliseconds(20);

/// The larger group takes the smaller in, so that most members keep their coordinator.
bool is_senior(const Found& one, const Found& other) {
  if (one.view_size != other.view_size) return one.view_size > other.view_size;
  return one.coordinator.id < other.coordinator.id;
}

class Merge final : public ControlProtocol {
 public:
  Merge(Environment& environment, const Attributes& attributes)
      : ControlProtocol(environment),
        min_interval_(attributes.duration("min_interval")),
        max_interval_(attributes.duration("max_interval")) {
    if (!attributes.written("min_interval")) min_interval_ = std::min(min_interval_, max_interval_);
    max_interval_ = std::max(min_interval_, max_interval_);
  }

  void notify_down(Event&& event) override {
    if (const auto* change = std::get_if<ViewChange>(&event)) install(change->view);
    env().pass_down(std::move(event));
  }

  void notify_up(Event&& event) override {
    const auto* found = builtin_if<Found>(event);
    if (found == nullptr || !view_) return env().pass_up(std::move(event));
    if (!found->joining() && coordinating() && !view_->contains(found->coordinator.id))
      meet(*found);
  }

 private:
  bool coordinating() const { return view_->coordinator().id == self_id(); }

  void install(std::shared_ptr<const View> view) {
    const bool first = !view_;
    view_ = std::move(view);
    if (!coordinating()) return probe_timer_.stop();
    // Searches again soon, because other joiners may be waiting for a founder, and a merge may have
    // missed some groups.
    if (first || !view_->subgroups.empty()) return probe_timer_.start_within(gathering_time);
    if (!probe_timer_.running()) schedule_probe();
  }

  void schedule_probe() {
    const auto spread = static_cast<std::uint64_t>((max_interval_ - min_interval_).count()) + 1;
    probe_timer_.start(min_interval_ + Duration(env().random() % spread));
  }

  void probe() {
    invited_.clear();
    env().pass_down(builtin_signal(Find{}));
    schedule_probe();
  }

  void meet(const Found& group) {
    if (is_senior(group, own_group())) {
      if (!senior_ || !is_senior(*senior_, group)) senior_ = group;
      // The coordinator may be out of reach, so a member that can pass a request on is kept.
      if (group.member.id != group.coordinator.id) helper_ = group;
      return merge_timer_.start_within(gathering_time);
    }
    // The other group's coordinator must ask for the merge, and may not know yet that this group
    // exists.
    if (group.member.id == group.coordinator.id || invited_.size() >= limits::members) return;
    if (invited_.insert(group.coordinator.id).second)
      env().pass_down(builtin_signal(Find{group.coordinator}));
  }

  Found own_group() const {
    return {.coordinator = {self_id()}, .view_size = view_->members.size()};
  }

  void ask_senior() {
    Found group = *std::exchange(senior_, {});
    const auto helper = std::exchange(helper_, {});
    if (helper && helper->coordinator.id == group.coordinator.id) group.member = helper->member;
    if (!coordinating() || view_->contains(group.coordinator.id)) return;
    if (is_senior(group, own_group())) env().pass_up(builtin_signal(MergeInto{group}));
  }

  Duration min_interval_;
  Duration max_interval_;
  std::shared_ptr<const View> view_;
  std::optional<Found> senior_;
  std::optional<Found> helper_;
  std::set<MemberId> invited_;
  Timer probe_timer_{env(), [this] { probe(); }};
  Timer merge_timer_{env(), [this] { ask_senior(); }};
};

void validate_merge(const Attributes& attributes) {
  if (!attributes.written("min_interval") || !attributes.written("max_interval")) return;
  if (attributes.duration("min_interval") <= attributes.duration("max_interval")) return;
  throw ConfigError("min_interval must not be longer than max_interval");
}

}  // namespace

LayerType merge_layer() {
  return {.name = "MERGE",
          .summary = "Reunites groups after a partition or a simultaneous start",
          .rank = Rank::merge,
          .attributes = {{"min_interval", AttributeType::duration, "500ms",
                          "The least time between a coordinator's searches", 10},
                         {"max_interval", AttributeType::duration, "1s", "The most", 10}},
          .create = create_layer<Merge>,
          .validate = validate_merge};
}

}  // namespace covey
