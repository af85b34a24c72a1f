#include "protocols/reliable/nakack.h"

#include <optional>

#include "protocols/reliable/reliable_layer.h"
#include "stack/registry.h"

namespace covey {
namespace {

class Nakack final : public ReliableLayer {
 public:
  using ReliableLayer::ReliableLayer;

  void handle_down(Batch&& batch) override {
    if (batch.destination != everyone) return env().pass_down(std::move(batch));
    if (batch.unreliable) {
      if (!batch.no_loopback) env().pass_up(Batch(batch));
      return env().pass_down(std::move(batch));
    }
    if (!window_) open_window();
    window_->push(std::move(batch));
    report_flow(everyone, window_->blocked());
  }

 private:
  /// The window keeps a record of each member, so one who never multicasts does without it.
  void open_window() {
    window_.emplace(env(), static_cast<Output&>(*this), window_settings(), 0);
    window_->hold(loopback_held());
    if (view() == nullptr) return;
    for (const MemberId member : view()->sorted_ids()) {
      if (member != self_id()) window_->add_receiver(member);
    }
  }

  SendWindow* window_to(MemberId /*member*/) override { return window_ ? &*window_ : nullptr; }
  MemberId flow_destination(MemberId /*member*/) const override { return everyone; }
  bool drained() const override { return !window_ || window_->drained(); }

  std::map<MemberId, std::size_t> unconfirmed() const override {
    return window_ ? window_->unconfirmed() : std::map<MemberId, std::size_t>{};
  }

  void update_windows(const View& view) override {
    if (!window_) return;
    for (const MemberId member : view.joined) {
      if (member != self_id()) window_->add_receiver(member);
    }
    for (const auto& [member, reason] : view.departed) window_->remove_receiver(member.id);
    report_flow(everyone, window_->blocked());
  }

  void hold_loopback(bool held) override {
    if (!window_) return;
    window_->hold(held);
    report_flow(everyone, window_->blocked());
  }

  std::optional<SendWindow> window_;
};

}  // namespace

LayerType nakack_layer() {
  return {.name = "NAKACK",
          .summary = "Reliable, ordered, flow-controlled multicast",
          .rank = Rank::nakack,
          .attributes = {ReliableLayer::max_credits_attribute()},
          .create = create_layer<Nakack>};
}

}  // namespace covey
