#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "group/flush.pb.h"
#include "protocols/control.h"
#include "protocols/flush/credit_window.h"
#include "protocols/flush/view_log.h"
#include "protocols/order/delivered_sequences.h"
#include "stack/indexed_view.h"
#include "stack/timer.h"

namespace covey {

/// Holds each view of GMS back until its members agree on the multicasts of the views that they
/// come from. Every member keeps a multicast until its sender says that all have delivered it.
///
/// On a view from GMS, a member stops sending and delivering multicasts, and reports to the view's
/// coordinator what it has. The coordinator's plan says how far each sender's stream goes, and who
/// sends again what others lack. A member that has it all is ready. Once all are, the coordinator
/// commits, and each delivers exactly what the plan says and installs the view.
///
/// Nothing times out. If a member fails, GMS makes another view, and the flush starts again for
/// that. The view that was given up may have been installed by some. All its members were ready for
/// it then, so the next plan can take the others through it as well.
///
/// This layer also takes over flow control, because a slow application would otherwise fill the
/// windows below, and the flush would wait behind its messages.
///
/// flush.cpp holds the events and the multicasts; flush_unicasts.cpp the unicasts;
/// flush_credit.cpp the confirmations and leaving; flush_views.cpp the change of views.
class Flush final : public ControlProtocol {
 public:
  explicit Flush(Environment& environment);

  std::size_t overhead() const override { return 80; }
  void handle_down(Batch&& batch) override;
  void handle_up(Batch&& batch) override;
  void notify_up(Event&& event) override;
  void notify_down(Event&& event) override;

 private:
  using Header = wire::FlushHeader;

  /// How this member gets into a view.
  struct Transition {
    std::shared_ptr<const IndexedView> to;
    std::optional<ViewId> from;  ///< The installed view or a prepared one. None at a joiner.
    std::map<MemberId, StreamPosition> ends;  ///< How far to deliver the streams of `from`.
    std::vector<Subgroup> subgroups;
    bool all_joiners = false;
  };

  /// The flush for the latest view of GMS.
  struct Round {
    std::shared_ptr<const IndexedView> view;
    std::optional<Transition> planned;  ///< From the plan until this member is ready.
    bool plan_seen = false;
    // Only the coordinator uses the rest.
    std::map<MemberId, wire::FlushReport> reports;
    std::set<MemberId> ready;
  };

  /// The unicasts to one member. They are kept, because the layers below drop them if GMS removes
  /// the member, even in a view that this layer never installs.
  struct Outbound {
    CreditWindow window;
    std::deque<StreamEntry> kept;
  };

  // flush.cpp
  void receive(const Header& header, const ViewId& view, Batch&& batch);
  void send_unreliable(Batch&& batch);
  void take_unreliable(const ViewId& view, Batch&& batch);
  void send_multicasts();
  void take_multicast(const Header& header, const ViewId& view, Batch&& batch);
  void deliver_multicasts(MemberId sender, StreamPosition end);
  void trim_log(MemberId sender, StreamPosition stable);
  void report_flow(MemberId destination, bool blocked);
  bool is_installed(const ViewId& view) const { return view_ && view_->id() == view; }
  /// Whether this member has the sender in its view, and is not behind the sender's view.
  bool is_due(MemberId sender, const ViewId& view) const;
  bool holds_loopback() const { return paused_ && !leave_; }
  static Header header_of(Header::Kind kind, const ViewId& view);
  void send(MemberId to, const Header& header, const Batch& content = {});

  // flush_unicasts.cpp
  void push_unicast(Batch&& batch);
  void send_unicasts(MemberId to, Outbound& outbound);
  void transmit_unicast(MemberId to, const Outbound& outbound, const StreamEntry& entry, bool ask);
  void take_unicast(const Header& header, const ViewId& view, Batch&& batch);
  void check_unicasts();
  void take_check(MemberId from, const Header& header, const ViewId& view);
  void repair_unicasts(MemberId to);
  void take_unicast_ack(MemberId from, const Header& header);
  void close_unicasts(MemberId member);

  // flush_credit.cpp
  void acknowledge(MemberId sender, bool unicast);
  void take_multicast_ack(MemberId from, const Header& header);
  void note_ack(CreditWindow& window, MemberId from, const Header& header, StreamPosition position);
  void set_paused(bool paused);
  void schedule_poll(const CreditWindow& window);
  void poll();
  void poll_receivers(const CreditWindow& window, bool unicast);
  void tell_stable();
  void begin_leave(const Leave& request);
  void leave_if_confirmed();
  void finish_leave();
  void report_undelivered(const std::function<bool(MemberId)>& given_up);

  // flush_views.cpp
  void begin_round(std::shared_ptr<const IndexedView> view);
  void take_round_message(const Header& header, const Batch& batch);
  void take_report(MemberId from, wire::FlushReport report);
  void take_plan(const wire::FlushPlan& plan);
  bool follow_subgroup(const wire::FlushPlan::Subgroup& subgroup, Transition& transition);
  void send_again(const ViewId& view, const wire::FlushPlan::Stream& stream);
  void prepare_if_complete();
  void take_ready(MemberId from);
  void commit(ViewId view);
  void install(const Transition& transition);
  LeaveReason reason_for(MemberId member) const;
  View describe(const Transition& transition) const;

  const std::size_t unicast_capacity_;
  /// SEQUENCER then holds back a slow application's own multicasts, and its order must pass.
  const bool ordered_above_;
  bool join_only_ = false;
  std::shared_ptr<const IndexedView> view_;  ///< The view that the layers above hold.
  std::optional<Round> round_;
  /// The views for which this member has said that it is ready, since it last installed one.
  std::map<ViewId, Transition> prepared_;
  /// For the installed view and for each prepared one.
  std::map<ViewId, ViewLog> logs_;
  /// Why GMS has removed members since the installed view.
  std::map<MemberId, LeaveReason> reasons_;

  /// Its positions run on from view to view, so that a slow member gains no room by a new view.
  CreditWindow multicasts_;
  StreamPosition view_start_ = 0;  ///< Where the installed view's stream starts in `multicasts_`.
  StreamPosition told_stable_ = 0;
  std::map<MemberId, Outbound> outbound_;
  /// New streams of unicasts start here, so that a member which returns sees no position twice.
  StreamPosition retired_ = 0;
  DeliveredSequences inbound_;  ///< How far each member's unicasts have been delivered.

  bool paused_ = false;
  std::set<MemberId> blocked_;
  /// The senders that were refused credit, and whether for their unicasts.
  std::set<std::pair<MemberId, bool>> refused_;
  int urgent_polls_ = 0;
  std::optional<Leave> leave_;

  Timer poll_timer_{env(), [this] { poll(); }};
  Timer leave_timer_{env(), [this] { finish_leave(); }};
  std::uint64_t& flushes_ = env().counter("flushes");
  std::uint64_t& restarts_ = env().counter("flushes_restarted");
  std::uint64_t& late_views_ = env().counter("views_installed_late");
  std::uint64_t& recovered_ = env().counter("multicasts_sent_again");
  std::uint64_t& repaired_ = env().counter("unicasts_sent_again");
  std::uint64_t& kept_bytes_ = env().gauge("kept_bytes");
};

}  // namespace covey
