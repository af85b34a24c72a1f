#pragma once

#include <memory>
#include <set>

#include "protocols/control.h"
#include "protocols/election/elector.h"
#include "protocols/membership/history.h"
#include "protocols/membership/joiner.h"
#include "protocols/membership/pending_changes.h"
#include "protocols/membership/pieces.h"
#include "protocols/membership/view_mismatch.h"
#include "stack/indexed_view.h"
#include "stack/rate_limit.h"
#include "stack/signals.h"

namespace covey {

namespace wire {
class Membership;
class Refusal;
}  // namespace wire

/// Membership without rounds or locks. A coordinator makes a view and spreads it; a member installs
/// any newer view that lists it; heartbeats name their views, so whoever missed one asks for it.
/// No step waits on another, so a coordinator may die at any of them.
///
/// gms.cpp handles joining, leaving and the making of views; gms_spreading.cpp sends views out;
/// gms_exchange.cpp handles messages from other members; gms_admission.cpp decides who may be a
/// member; gms_profiles.cpp carries a member's changes of metadata and role into the views.
class Gms final : public ControlProtocol {
 public:
  Gms(Environment& environment, const Attributes& attributes);

  void handle_up(Batch&& batch) override;
  void notify_up(Event&& event) override;
  void notify_down(Event&& event) override;

 private:
  enum class Phase { idle, joining, member, draining, leaving, left };

  static constexpr Duration first_repeat_pause = std::chrono::milliseconds(40);
  static constexpr Duration longest_repeat_pause = std::chrono::milliseconds(200);

  void connect(const Connect& request);
  void begin_leave(const Leave& request);
  void announce_leave();
  void finish_leave();
  void end_drain();
  void on_leave_timeout();

  bool acting() const;
  void mark_gone(MemberId member, LeaveReason reason);
  void schedule_change();
  Duration bundling_delay() const;
  /// How long a request to be merged into a view of that size may take to be answered.
  Duration merge_patience(std::size_t size) const;
  void make_view();
  /// Completes a view that this member made or received, as this member is to hold it.
  std::shared_ptr<const IndexedView> complete(View view) const;
  /// `message` brought the view. It is null if this member made it.
  void install(std::shared_ptr<const IndexedView> view, std::uint64_t last_merge,
               const wire::Membership* message = nullptr);

  void spread_own_view(const IndexedView& previous);
  void spread_view();
  void inform_newcomers();
  void answer_query(MemberId from, const wire::Membership& query);
  void describe(wire::Membership& message) const;
  const std::vector<Piece>& view_pieces();

  void receive(MemberId from, wire::Membership& message);
  void on_view(MemberId from, const wire::Membership& message);
  std::shared_ptr<const IndexedView> read_view(const ViewId& id, const wire::Membership& message);
  bool should_install(const ViewId& id, std::uint64_t last_merge) const;
  void on_rival_view(MemberId from, const ViewId& id);
  void ignore_view(const ViewId& id);
  void on_excluding_view(MemberId from, const IndexedView& view);
  void on_other_view(const OtherView& other);
  std::vector<Piece> cut(const wire::Membership& message) const;
  void send(const Contact& to, const std::vector<Piece>& pieces, bool relayed = false);

  void on_found(const Found& found);
  void ask_to_join(const Contact& member);
  void ask_to_merge(const Found& group);
  bool ready_to_merge() const;
  bool admits_now(wire::Membership& request);
  void on_join(wire::Membership& request);
  void on_merge(wire::Membership& request);
  std::optional<Fatal> objection_to(const std::vector<Member>& newcomers) const;
  std::size_t capacity(const std::vector<const Member*>& members) const;
  std::optional<Fatal> objection_to_size(const std::vector<const Member*>& all) const;
  void refuse(const Contact& member, const Fatal& objection);
  void send_refusal(const Contact& member, const Fatal& objection, bool advisory);
  void on_refusal(const wire::Refusal& refusal);
  void check_own_layers();
  bool intercept_unreadable(const Batch& batch);
  void on_mismatch(const Mismatch& mismatch);
  void on_blocking(const Blocking& blocking);
  void give_up(Fatal cause);

  /// This member as the views are to show it.
  Member own_record() const;
  void set_profile(const Profile& profile);
  bool profile_is_shown() const;
  void send_profile();
  void on_profile(Member member);
  void announce_missing_state();
  void put_off_metadata();
  void make_view_for_profiles();
  void settle_profiles();
  void send_for_elector(MemberId to, const wire::Membership& message);

  const Attributes& attributes_;
  Duration bundling_time_;
  Duration silence_limit_;
  Phase phase_ = Phase::idle;
  Joiner joiner_;
  Elector elector_;
  TimePoint member_since_;
  bool given_up_ = false;
  bool join_only_ = false;
  CappedWarning refused_{env(), "members_refused"};
  CappedWarning mismatched_{env(), "mismatches"};
  RateLimit advisories_{std::chrono::milliseconds(20)};
  PieceCollector collector_;

  std::shared_ptr<const IndexedView> view_;
  TimePoint installed_at_;
  /// A large view's difference from the view `difference_base_`, if this member has it.
  std::vector<Piece> difference_pieces_;
  ViewId difference_base_;
  std::size_t kept_ = 0;            ///< The members from this position on need a large view whole.
  std::vector<Piece> view_pieces_;  ///< The view as it is sent; made when first needed.
  std::uint64_t last_merge_ = 0;
  /// The highest number of any view that a member of this view is known to hold.
  std::uint64_t highest_number_ = 0;
  PendingChanges pending_;
  /// A member holds a competing view, so a new view is due even if the members stay the same.
  bool outnumber_rival_ = false;
  MemberHistory history_;
  ViewMismatchDetector view_mismatches_;
  /// Views that were fetched and turned out not to concern this member.
  std::set<ViewId> unrelated_views_;
  TimePoint next_query_;
  TimePoint merging_until_;  ///< While asking to be merged, a coordinator takes no other group in.

  std::optional<Profile> profile_;  ///< None until the application gives one.
  std::uint64_t revision_ = 0;
  /// The least time from the last view to one that only shows new metadata.
  Duration profile_spacing_{};
  bool profiles_due_ = false;
  TimePoint no_metadata_until_;
  Timer awaits_state_timer_{env(), [this] { announce_missing_state(); }};
  Timer resend_profile_timer_{env(), [this] { send_profile(); }};
  Timer profiles_timer_{env(), [this] { make_view_for_profiles(); }};

  /// The members that have yet to confirm the view that this member made.
  std::set<MemberId> uninformed_;
  Duration spread_pause_{};
  int spread_repeats_ = 0;
  int leave_repeats_ = 0;
  Timer change_timer_{env(), [this] { make_view(); }};
  Timer spread_timer_{env(), [this] { spread_view(); }};
  Timer announce_timer_{env(), [this] { announce_leave(); }};
  Timer leave_timer_{env(), [this] { on_leave_timeout(); }};
  std::uint64_t& views_ = env().counter("views");
  std::uint64_t& merges_ = env().counter("merges");
};

}  // namespace covey
