#include <algorithm>

#include "base/limits.h"
#include "group/membership.pb.h"
#include "protocols/codec.h"
#include "protocols/membership/gms_protocol.h"
#include "protocols/membership/view_forms.h"

namespace covey {
namespace {

/// The pause between two queries for a view, and what each of its members adds to that.
constexpr Duration query_pause = std::chrono::milliseconds(50);
constexpr Duration query_pause_per_member = std::chrono::microseconds(50);

}  // namespace

std::vector<Piece> Gms::cut(const wire::Membership& message) const {
  return cut_into_pieces(message.SerializeAsString(), env().max_payload() - header_cost,
                         message.difference().base().number());
}

void Gms::send(const Contact& to, const std::vector<Piece>& pieces, bool relayed) {
  for (const Piece& piece : pieces) {
    Batch batch = control(to.id, piece.header, to.endpoint);
    batch.body = piece.body;
    batch.relayed = relayed;
    env().pass_down(std::move(batch));
  }
}

void Gms::handle_up(Batch&& batch) {
  auto header = pop_header(batch);
  if (!header) {
    if (!intercept_unreadable(batch)) env().pass_up(std::move(batch));
    return;
  }
  if (phase_ == Phase::idle || phase_ == Phase::left) return;
  const auto whole = collector_.add(batch.origin, {std::move(*header), std::move(batch.body)},
                                    view_ ? view_->id().number : 0);
  if (!whole) return;
  // A large view has tens of thousands of parts, which the arena allocates together.
  google::protobuf::Arena arena;
  wire::Membership& message = *wire::Membership::default_instance().New(&arena);
  if (parse(whole->view(), message)) receive(batch.origin, message);
}

void Gms::receive(MemberId from, wire::Membership& message) {
  if (message.has_view() || message.has_difference()) return on_view(from, message);
  if (message.has_refusal()) return on_refusal(message.refusal());
  if (!view_) return;
  if (message.has_vote_request() && decode(message.vote_request().view()) == view_->id())
    uninformed_.erase(from);
  if (message.has_vote_request()) return elector_.on_request(from, message.vote_request());
  if (message.has_vote() && decode(message.vote().view()) == view_->id()) uninformed_.erase(from);
  if (message.has_vote()) return elector_.on_vote(from, message.vote());
  if (message.has_join()) return on_join(message);
  if (message.has_merge()) return on_merge(message);
  if (message.has_profile()) {
    auto member = decode(message.profile());
    return member && member->id == from ? on_profile(std::move(*member)) : count_malformed();
  }
  if (message.awaits_state()) return put_off_metadata();
  if (message.has_query()) return answer_query(from, message);
  if (message.has_installed() && decode(message.installed()) == view_->id())
    uninformed_.erase(from);
  if (message.has_leave() && view_->contains(from)) {
    // A coordinator may leave just after making a view that has yet to reach us.
    highest_number_ = std::max(highest_number_, decode(message.leave()).value_or(ViewId{}).number);
    mark_gone(from, LeaveReason::left);
  }
}

void Gms::on_view(MemberId from, const wire::Membership& message) {
  const auto id =
      decode((message.has_view() ? message.view() : message.difference().change()).id());
  if (!id) return count_malformed();
  if (!view_ || *id != view_->id()) {
    auto view = read_view(*id, message);
    if (!view) return;
    if (!view->contains(self_id())) return on_excluding_view(from, *view);
    if (!should_install(*id, message.last_merge())) return on_rival_view(from, *id);
    const ViewId base = view_ ? view_->id() : ViewId{};
    kept_ = message.kept();
    install(std::move(view), message.last_merge(), &message);
    if (message.has_difference()) {
      difference_pieces_ = cut(message);
      difference_base_ = base;
    }
    if (view_->large()) inform_newcomers();
  }
  if (view_->id().creator == self_id() || view_->large()) return;
  wire::Membership confirmation;
  encode(view_->id(), *confirmation.mutable_installed());
  send({view_->id().creator}, cut(confirmation));
}

/// Returns null if the message is invalid, or is a difference from a view other than this member's.
std::shared_ptr<const IndexedView> Gms::read_view(const ViewId& id,
                                                  const wire::Membership& message) {
  const ViewId held = view_ ? view_->id() : ViewId{};
  if (message.has_difference() && decode(message.difference().base()) != held) return nullptr;
  return stack().host().share_view(held, id, [&]() -> std::shared_ptr<const IndexedView> {
    auto view = message.has_view() ? decode(message.view())
                                   : apply_difference(*view_, message.difference());
    if (view && view->coordinator().id == id.creator) return complete(std::move(*view));
    count_malformed();
    return nullptr;
  });
}

/// A coordinator that this member removed may wake up and make views. Those are ignored, since it
/// can come back only by a merge.
bool Gms::should_install(const ViewId& id, std::uint64_t last_merge) const {
  if (!view_) return true;
  if (id.number <= view_->id().number) return false;
  return !history_.is_out(id.creator) || last_merge > view_->id().number;
}

/// Handles a heartbeat that names another view. A member of this view whose own view has the same
/// or a higher number will not install this one, so a new view is made to win it back. If two
/// coordinators are alive, only one of them makes that view. Other groups are left to MERGE.
void Gms::on_rival_view(MemberId from, const ViewId& id) {
  if (id.number > view_->id().number) ignore_view(id);
  if (id.number < view_->id().number || !view_->contains(from)) return;
  if (view_->contains(id.creator) && view_->id() < id) return;
  highest_number_ = std::max(highest_number_, id.number);
  outnumber_rival_ = true;
  schedule_change();
}

void Gms::ignore_view(const ViewId& id) {
  if (unrelated_views_.size() < limits::members) unrelated_views_.insert(id);
}

void Gms::on_excluding_view(MemberId from, const IndexedView& view) {
  if (!view_) return;
  if (!view_->contains(from) || view.id().number < view_->id().number)
    return ignore_view(view.id());
  if (phase_ == Phase::leaving) return finish_leave();
  for (const Member& member : view.members()) {
    if (view_->contains(member.id)) pending_.mark_gone(member.id, LeaveReason::separated);
  }
  // This member was removed, most likely because it was paused. If the group takes it back at once,
  // the application is spared a view in which all the others seem to have gone.
  const bool outnumbered = view.size() > pending_.survivors(view_->view()).members.size();
  if (outnumbered && acting() && env().now() >= merging_until_ && !change_timer_.running()) {
    const Contact coordinator{view.coordinator().id, view.coordinator().endpoint};
    ask_to_merge({coordinator, coordinator, view.size()});
    change_timer_.start(merge_patience(view.size()));
  }
  schedule_change();
}

void Gms::on_other_view(const OtherView& other) {
  if (phase_ == Phase::idle) return;
  bool worth_fetching =
      !view_ || (other.id.number > view_->id().number && !unrelated_views_.contains(other.id));
  if (view_ && view_->contains(other.holder.id)) {
    if (other.id == view_->id()) return view_mismatches_.forget(other.holder.id);
    for (const MemberId member :
         view_mismatches_.note(other, view_->view(), self_id(), env().now())) {
      if (phase_ != Phase::left) mark_gone(member, LeaveReason::separated);
    }
    worth_fetching = other.id.number >= view_->id().number;
  }
  if (!worth_fetching || env().now() < next_query_) return;
  next_query_ =
      env().now() + query_pause + query_pause_per_member * std::min(other.size, limits::members);
  wire::Membership query;
  if (view_) encode(view_->id(), *query.mutable_held());
  query.set_query(encode(env().self().endpoint));
  send(other.holder, cut(query));
}

}  // namespace covey
