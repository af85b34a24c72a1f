#include "protocols/order/view_sequencer.h"

#include <algorithm>
#include <deque>
#include <map>

#include "group/sequencer.pb.h"
#include "protocols/control.h"
#include "protocols/flush/view_log.h"
#include "stack/signals.h"
#include "stack/timer.h"

namespace covey {
namespace {

/// Senders multicast their own messages, and the coordinator multicasts only their order. FLUSH
/// gives the members that pass into the next view together the same of both, so each can finish the
/// order by itself, and no multicast is carried into another view.
class ViewSequencer final : public ControlProtocol {
  using Header = wire::ViewOrderHeader;

 public:
  ViewSequencer(Environment& environment, const Attributes& attributes)
      : ControlProtocol(environment),
        attributes_(attributes),
        window_(attributes.size("window_bytes")) {}

  std::size_t overhead() const override { return 24; }

  void handle_down(Batch&& batch) override {
    if (batch.destination != everyone || batch.unreliable) return env().pass_down(std::move(batch));
    own_bytes_ += stream_cost(batch);
    // The sender gets its own multicast in any case, because it takes a place in the order.
    Header header;
    header.set_no_loopback(std::exchange(batch.no_loopback, false));
    push_header(batch, header.SerializeAsString());
    env().pass_down(std::move(batch));
    settle();
  }

  void handle_up(Batch&& batch) override {
    const auto bytes = pop_header(batch);
    if (!bytes) return env().pass_up(std::move(batch));
    Header header;
    if (!parse(*bytes, header) || !view_) return;
    if (header.order_in() != 0) {
      take_order(header, batch);
    } else {
      batch.no_loopback = header.no_loopback();
      if (coordinating()) note_unordered(batch.origin);
      waiting_[batch.origin].push_back(std::move(batch));
    }
    while (!order_.empty() && deliver_next(order_.front())) order_.pop_front();
    settle();
  }

  void notify_up(Event&& event) override {
    if (const auto* flow = std::get_if<Flow>(&event); flow && flow->destination == everyone) {
      blocked_below_ = flow->blocked;
      if (!blocked_below_) send_order();
      return settle();
    }
    const auto* change = std::get_if<ViewChange>(&event);
    if (change == nullptr) return env().pass_up(std::move(event));
    view_ = change->view;
    finish_order();
    env().pass_up(std::move(event));
    settle();
  }

  void notify_down(Event&& event) override {
    if (const auto* pause = std::get_if<Pause>(&event)) {
      paused_ = pause->paused;
      settle();
    }
    const auto* leave = std::get_if<Leave>(&event);
    if (leave == nullptr) return env().pass_down(std::move(event));
    leave_ = *leave;
    leave_timer_.start(time_to_drain(leave_, attributes_, env().now()));
    // A leaver's application takes nothing more, and must not hold up its last multicasts.
    paused_ = false;
    env().pass_down(Pause{false});
    settle();
  }

 private:
  bool coordinating() const { return view_->coordinator().id == self_id() && !left_; }

  void note_unordered(MemberId sender) {
    unordered_.add_senders(on_wire(sender));
    if (!order_timer_.running()) order_timer_.start({});
  }

  void send_order() {
    if (unordered_.senders().empty() || blocked_below_ || left_) return;
    Header header;
    header.set_order_in(view_->id.number);
    Batch batch{.body = Bytes(std::exchange(unordered_, {}).SerializeAsString())};
    push_header(batch, header.SerializeAsString());
    env().pass_down(std::move(batch));
  }

  /// An order that waited in FLUSH until the next view is about multicasts that are done with.
  void take_order(const Header& header, const Batch& batch) {
    if (header.order_in() != view_->id.number) return;
    wire::ViewOrder order;
    if (!parse(batch.body.view(), order)) return;
    for (const std::uint64_t sender : order.senders()) order_.push_back(MemberId{sender});
  }

  /// False if the sender's next multicast has not come.
  bool deliver_next(MemberId sender) {
    const auto found = waiting_.find(sender);
    if (found == waiting_.end() || found->second.empty()) return false;
    Batch batch = std::move(found->second.front());
    found->second.pop_front();
    const bool own = sender == self_id();
    if (own) own_bytes_ -= std::min(own_bytes_, stream_cost(batch));
    if (!own || !batch.no_loopback) env().pass_up(std::move(batch));
    return true;
  }

  /// Ends the order of the previous view. Past its first gap, as in Totem, only the multicasts of
  /// the transitional members are delivered. Any other sender may have seen what is missing here,
  /// and sent its multicast because of that.
  void finish_order() {
    std::vector<MemberId> staying = view_->transitional;
    std::ranges::sort(staying);
    for (const MemberId sender : std::exchange(order_, {})) {
      if (std::ranges::binary_search(staying, sender)) deliver_next(sender);
    }
    for (const MemberId sender : staying) {
      while (deliver_next(sender)) {
      }
    }
    waiting_.clear();
    unordered_.Clear();
  }

  /// Does all that the last input has made possible.
  void settle() {
    const bool blocked =
        blocked_below_ || paused_ || own_bytes_ >= (blocked_ ? window_ / 4 : window_ / 2);
    if (blocked != std::exchange(blocked_, blocked)) env().pass_up(Flow{everyone, blocked});
    if (leave_timer_.running() && own_bytes_ == 0) leave();
  }

  void leave() {
    leave_timer_.stop();
    left_ = true;
    std::size_t unordered = 0;
    for (const Batch& batch : waiting_[self_id()]) unordered += batch.body.size();
    if (unordered > 0) env().pass_up(builtin_signal(Undelivered{unordered, "the sequencer"}));
    env().pass_down(leave_);
  }

  const Attributes& attributes_;
  const std::size_t window_;
  std::shared_ptr<const View> view_;
  /// The multicasts that have come and are not yet delivered.
  std::map<MemberId, std::deque<Batch>> waiting_;
  /// The senders of the next multicasts to deliver.
  std::deque<MemberId> order_;
  /// At the coordinator: the part of the order that it has yet to send.
  wire::ViewOrder unordered_;
  /// The cost of this member's own multicasts that it has not yet delivered.
  std::size_t own_bytes_ = 0;
  bool blocked_below_ = false;
  bool paused_ = false;
  bool blocked_ = false;
  Leave leave_;
  bool left_ = false;
  Timer order_timer_{env(), [this] { send_order(); }};
  Timer leave_timer_{env(), [this] { leave(); }};
};

}  // namespace

std::unique_ptr<Protocol> create_view_sequencer(Environment& environment,
                                                const Attributes& attributes) {
  return std::make_unique<ViewSequencer>(environment, attributes);
}

}  // namespace covey
