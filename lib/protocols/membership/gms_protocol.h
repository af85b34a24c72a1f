#pragma once

#include <memory>
#include <set>

#include "protocols/control.h"
#include "protocols/membership/dissent.h"
#include "protocols/membership/history.h"
#include "protocols/membership/joiner.h"
#include "protocols/membership/pending_changes.h"
#include "protocols/membership/pieces.h"
#include "stack/rate_limit.h"

namespace covey {

namespace wire {
class Membership;
}

/// Membership without rounds or locks. A coordinator makes a view and spreads it; a member installs
/// any newer view that lists it; heartbeats name their views, so whoever missed one asks for it.
/// No step waits on another, so a coordinator may die at any of them.
///
/// gms.cpp holds a member's own life and the making of views; gms_exchange.cpp what others send.
class Gms final : public ControlProtocol {
 public:
  Gms(Environment& environment, const Attributes& attributes);

  void handle_up(Batch&& batch) override;
  void notify_up(Event&& event) override;
  void notify_down(Event&& event) override;

 private:
  enum class Phase { idle, joining, member, draining, leaving, left };

  void begin_leave();
  void announce_leave();
  void finish_leave();
  void on_leave_timeout();

  bool acting() const;
  void mark_gone(MemberId member, LeaveReason reason);
  void schedule_change();
  void make_view();
  void install(View view, std::uint64_t last_merge);
  void describe_changes(View& view) const;
  void spread_view();

  void receive(MemberId from, wire::Membership& message);
  bool admits_now(wire::Membership& request);
  void on_join(wire::Membership& request);
  void on_merge(wire::Membership& request);
  void on_view(MemberId from, const wire::Membership& message);
  bool should_install(const View& view, std::uint64_t last_merge) const;
  void on_rival_view(MemberId from, const ViewId& id);
  void ignore_view(const ViewId& id);
  void on_excluding_view(MemberId from, const View& view);
  void on_other_view(const OtherView& other);
  void ask_to_join(const Contact& member);
  void ask_to_merge(const Found& group);
  const std::vector<Piece>& view_pieces();
  std::vector<Piece> cut(const wire::Membership& message) const;
  void send(const Contact& to, const std::vector<Piece>& pieces);

  Duration leave_timeout_;
  Duration bundling_time_;
  Phase phase_ = Phase::idle;
  Joiner joiner_;
  PieceCollector collector_;

  std::shared_ptr<const View> view_;
  std::vector<Piece> view_pieces_;  ///< The view as it is sent; made when first needed.
  std::uint64_t last_merge_ = 0;
  std::uint64_t highest_number_ = 0;  ///< Of any view that a member of ours is known to hold.
  PendingChanges pending_;
  bool outnumber_rival_ = false;  ///< A member holds a rival view, so a new one is due anyway.
  MemberHistory history_;
  Dissent dissent_;
  std::set<ViewId> unrelated_views_;  ///< Fetched, and found to be no concern of ours.
  RateLimit queries_{std::chrono::milliseconds(50)};
  TimePoint merging_until_;  ///< While asking to be merged, a coordinator takes no other group in.

  std::set<MemberId> uninformed_;  ///< Have yet to confirm the view that we made.
  Duration spread_pause_{};
  Timer change_timer_{env(), [this] { make_view(); }};
  Timer spread_timer_{env(), [this] { spread_view(); }};
  Timer announce_timer_{env(), [this] { announce_leave(); }};
  Timer leave_timer_{env(), [this] { on_leave_timeout(); }};
  std::uint64_t& views_ = env().counter("views");
  std::uint64_t& merges_ = env().counter("merges");
};

}  // namespace covey
