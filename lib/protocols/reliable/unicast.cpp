#include "protocols/reliable/unicast.h"

#include <algorithm>

#include "protocols/reliable/reliable_layer.h"
#include "stack/registry.h"

namespace covey {
namespace {

class Unicast final : public ReliableLayer {
 public:
  using ReliableLayer::ReliableLayer;

  void handle_down(Batch&& batch) override {
    const MemberId to = batch.destination;
    if (to == self_id() && batch.unreliable) return env().pass_up(std::move(batch));
    if (to == everyone || batch.unreliable) return env().pass_down(std::move(batch));
    if (!is_member(to)) return;
    SendWindow& window = open_window(to);
    window.push(std::move(batch));
    report_flow(to, window.blocked());
  }

 private:
  SendWindow& open_window(MemberId to) {
    const auto [entry, opened] =
        windows_.try_emplace(to, env(), static_cast<Output&>(*this), window_settings(), retired_);
    SendWindow& window = entry->second;
    if (opened && to == self_id()) window.hold(loopback_held());
    if (opened && to != self_id()) window.add_receiver(to);
    return window;
  }

  SendWindow* window_to(MemberId member) override {
    const auto found = windows_.find(member);
    return found != windows_.end() ? &found->second : nullptr;
  }

  MemberId flow_destination(MemberId member) const override { return member; }

  bool drained() const override {
    return std::ranges::all_of(windows_, [](const auto& entry) { return entry.second.drained(); });
  }

  std::map<MemberId, std::size_t> unconfirmed() const override {
    std::map<MemberId, std::size_t> bytes;
    for (const auto& [member, window] : windows_) bytes.merge(window.unconfirmed());
    return bytes;
  }

  void update_windows(const View& view) override {
    for (const auto& [member, reason] : view.departed) {
      if (const SendWindow* window = window_to(member.id)) {
        retired_ = std::max(retired_, window->last());
      }
      windows_.erase(member.id);
      report_flow(member.id, false);
    }
  }

  void hold_loopback(bool held) override {
    SendWindow* window = window_to(self_id());
    if (window == nullptr) return;
    window->hold(held);
    report_flow(self_id(), window->blocked());
  }

  std::map<MemberId, SendWindow> windows_;
  /// New windows count on from here, so a member that is merged back never sees a number twice.
  Sequence retired_ = 0;
};

}  // namespace

LayerType unicast_layer() {
  return {.name = "UNICAST",
          .summary = "Reliable, ordered, flow-controlled messages to one member",
          .rank = Rank::unicast,
          .attributes = {ReliableLayer::max_credits_attribute()},
          .create = create_layer<Unicast>};
}

}  // namespace covey
