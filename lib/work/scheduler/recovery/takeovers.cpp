#include "scheduler/recovery/takeovers.h"

#include <fmt/core.h>

#include <utility>

#include "scheduler/recovery/control.h"

namespace covey::scheduler {

Takeovers::Takeovers(const Settings& settings, runtime::LeaseKeeper& lease, InstanceTable& table,
                     Host& host, std::function<void()> inherited)
    : settings_(settings),
      lease_(lease),
      table_(table),
      host_(host),
      inherited_(std::move(inherited)) {
  lease.listen([this](const std::vector<std::string>& absent) { on_round(absent); });
}

void Takeovers::on_round(const std::vector<std::string>& absent) {
  const store::Fence& fence = *lease_.fence();
  if (fence.token != token_) {
    table_.commits.set_fence(fence);
    if (std::exchange(token_, fence.token) != 0) inherited_();
  }
  if (!recovered_own_) return begin(settings_.node);
  for (const std::string& owner : absent) begin(owner);
}

void Takeovers::begin(const std::string& from) {
  if (!under_way_.insert(from).second) return;
  const auto count = std::make_shared<std::size_t>();
  const Takeover takeover{*lease_.fence(), from, settings_.max_interruptions,
                          [node = settings_.node](const store::Instance&) { return node; }};
  host_.with_store(
      Lane::chores, [count, takeover](store::Store& store) { *count = take_over(store, takeover); },
      [this, count, from](const StoreResult& result) {
        under_way_.erase(from);
        if (result.ok() && from == settings_.node) recovered_own_ = true;
        if (*count > 0) {
          table_.counters.taken_over += *count;
          host_.log(LogLevel::info, fmt::format("recovered {} instances of {}", *count, from));
        }
        if (*count > 0 || !result.ok()) inherited_();
      });
}

}  // namespace covey::scheduler
