#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>

#include "protocols/control.h"
#include "protocols/reliable/receive_window.h"
#include "protocols/reliable/send_window.h"
#include "stack/indexed_view.h"
#include "stack/inspection.h"
#include "stack/rate_limit.h"

namespace covey {

struct Blocking;

namespace wire {
class Reliable;
}

/// What NAKACK and UNICAST share: the receiving side, and the wire form of a send window's output.
class ReliableLayer : public ControlProtocol, public Inspectable, protected SendWindow::Output {
 public:
  ReliableLayer(Environment& environment, const Attributes& attributes);

  static Attribute max_credits_attribute();

  void start() override;
  void handle_up(Batch&& batch) override;
  void notify_down(Event&& event) override;
  std::size_t overhead() const override;
  void inspect(Inspection& inspection) const override;

 protected:
  /// The send window that this member's acknowledgements are about, if any.
  virtual SendWindow* window_to(MemberId member) = 0;
  virtual void update_windows(const View& view) = 0;
  /// Stops or resumes the windows that deliver to this member itself.
  virtual void hold_loopback(bool held) = 0;
  virtual bool drained() const = 0;
  virtual std::map<MemberId, std::size_t> unconfirmed() const = 0;
  /// The destination under which the window to that member reports its flow.
  virtual MemberId flow_destination(MemberId member) const = 0;

  const SendWindow::Settings& window_settings() const { return settings_; }
  /// Null before the first view.
  const IndexedView* view() const { return view_.get(); }
  bool is_member(MemberId member) const {
    return member == self_id() || (view_ && view_->contains(member));
  }
  bool loopback_held() const { return paused_ && !draining_; }
  /// Tells the layers above that a window is blocked or free, if that has changed.
  void report_flow(MemberId destination, bool blocked);

 private:
  void transmit(const Batch& batch, const Span& span, Stamp stamp) override;
  void retransmit(Batch&& batch, MemberId to, Sequence sequence, Stamp stamp) override;
  void probe(MemberId to, Sequence floor, Stamp stamp) override;
  void report_stuck(MemberId to, std::size_t size) override;
  void report_blocking(MemberId member, Duration duration) override;
  void report_blocking(const Blocking& blocking);
  void report_unblocked(MemberId destination) override;
  std::size_t max_run() const override { return view_ && view_->has(Feature::runs) ? max_run_ : 1; }
  void send_data(Batch batch, const Span& span, Stamp stamp);
  void send_header(MemberId to, const wire::Reliable& header);
  bool multicasts() const { return flow_destination(self_id()) == everyone; }

  ReceiveWindow& window_from(MemberId sender);
  void receive(const wire::Reliable& header, Batch&& batch, ReceiveWindow& window);
  void receive_ack(MemberId from, const wire::Reliable& header);
  void deliver(Batch&& batch);
  void acknowledge(MemberId sender, ReceiveWindow& window, Stamp echo);
  void send_delayed_acks();
  void keep_early(Batch&& batch, const std::string& header);
  void install(std::shared_ptr<const IndexedView> view);
  void pause(bool paused);
  void finish_drain();
  void report_undelivered(const std::function<bool(MemberId)>& given_up);

  SendWindow::Settings settings_;
  std::size_t max_run_ = 1;
  std::shared_ptr<const IndexedView> view_;
  std::map<MemberId, ReceiveWindow> inbound_;  ///< For the members that have sent something.
  /// How far former members were delivered, so that nothing repeats if they are merged back.
  std::deque<std::pair<MemberId, Sequence>> former_;
  /// Frames from senders that are not in the view. They may have installed the next view before
  /// this member.
  std::deque<Batch> early_;
  std::set<MemberId> unacknowledged_;
  std::set<MemberId> blocked_;
  bool paused_ = false;
  bool draining_ = false;
  Timer ack_timer_{env(), [this] { send_delayed_acks(); }};
  RateLimit stuck_warning_;
  /// For each member that has kept senders waiting, the limit on warnings that name it.
  std::map<MemberId, RateLimit> blocking_warnings_;
  /// The latest report of each member that has kept senders waiting, and its time.
  std::map<MemberId, std::pair<WindowState, TimePoint>> blockers_;
  /// The names of the members that have a `blocked_by` counter.
  std::set<std::string> blocker_names_;
  std::uint64_t& retransmissions_ = env().counter("retransmissions");
  std::uint64_t& probes_ = env().counter("probes");
};

}  // namespace covey
