#include <algorithm>

#include "base/limits.h"
#include "group/membership.pb.h"
#include "protocols/codec.h"
#include "protocols/membership/gms_protocol.h"

namespace covey {

std::vector<Piece> Gms::cut(const wire::Membership& message) const {
  return cut_into_pieces(message.SerializeAsString(), env().max_payload() - header_cost);
}

const std::vector<Piece>& Gms::view_pieces() {
  if (view_pieces_.empty()) {
    wire::Membership message;
    encode(*view_, *message.mutable_view());
    message.set_last_merge(last_merge_);
    if (phase_ < Phase::leaving) elector_.describe(message);
    view_pieces_ = cut(message);
  }
  return view_pieces_;
}

void Gms::send(const Contact& to, const std::vector<Piece>& pieces) {
  for (const Piece& piece : pieces) {
    Batch batch = control(to.id, piece.header, to.endpoint);
    batch.body = piece.body;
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
  const auto whole = collector_.add(batch.origin, {std::move(*header), std::move(batch.body)});
  wire::Membership message;
  if (whole && parse(whole->view(), message)) receive(batch.origin, message);
}

void Gms::receive(MemberId from, wire::Membership& message) {
  if (message.has_view()) return on_view(from, message);
  if (message.has_refusal()) return on_refusal(message.refusal());
  if (!view_) return;
  if (message.has_vote_request()) return elector_.on_request(from, message.vote_request());
  if (message.has_vote()) return elector_.on_vote(from, message.vote());
  if (message.has_join()) return on_join(message);
  if (message.has_merge()) return on_merge(message);
  if (message.has_query()) return send({from, decode_endpoint(message.query())}, view_pieces());
  if (message.has_installed() && decode(message.installed()) == view_->id) uninformed_.erase(from);
  if (message.has_leave() && view_->contains(from)) {
    // A coordinator may leave just after making a view that has yet to reach us.
    highest_number_ = std::max(highest_number_, decode(message.leave()).value_or(ViewId{}).number);
    mark_gone(from, LeaveReason::left);
  }
}

void Gms::on_view(MemberId from, const wire::Membership& message) {
  const bool held = view_ && decode(message.view().id()) == view_->id;
  if (!held) {
    auto view = decode(message.view());
    if (!view || view->coordinator().id != view->id.creator) return count_malformed();
    if (!view->contains(self_id())) return on_excluding_view(from, *view);
    if (!should_install(*view, message.last_merge())) return on_rival_view(from, view->id);
    install(std::move(*view), message.last_merge(), &message);
  }
  if (view_->id.creator == self_id()) return;
  wire::Membership confirmation;
  encode(view_->id, *confirmation.mutable_installed());
  send({view_->id.creator}, cut(confirmation));
}

/// A coordinator that this member removed may wake up and make views. Those are ignored, since it
/// can come back only by a merge.
bool Gms::should_install(const View& view, std::uint64_t last_merge) const {
  if (!view_) return true;
  if (view.id.number <= view_->id.number) return false;
  return !history_.is_out(view.id.creator) || last_merge > view_->id.number;
}

/// Handles a heartbeat that names another view. A member of this view whose own view has the same
/// or a higher number will not install this one, so a new view is made to win it back. If two
/// coordinators are alive, only one of them makes that view. Other groups are left to MERGE.
void Gms::on_rival_view(MemberId from, const ViewId& id) {
  if (id.number > view_->id.number) ignore_view(id);
  if (id.number < view_->id.number || !view_->contains(from)) return;
  if (view_->contains(id.creator) && view_->id < id) return;
  highest_number_ = std::max(highest_number_, id.number);
  outnumber_rival_ = true;
  schedule_change();
}

void Gms::ignore_view(const ViewId& id) {
  if (unrelated_views_.size() < limits::members) unrelated_views_.insert(id);
}

void Gms::on_excluding_view(MemberId from, const View& view) {
  if (!view_) return;
  if (!view_->contains(from) || view.id.number < view_->id.number) return ignore_view(view.id);
  if (phase_ == Phase::leaving) return finish_leave();
  for (const Member& member : view.members) {
    if (view_->contains(member.id)) pending_.mark_gone(member.id, LeaveReason::separated);
  }
  // This member was removed, most likely because it was paused. If the group takes it back at once,
  // the application is spared a view in which all the others seem to have gone.
  const bool outnumbered = view.members.size() > pending_.survivors(*view_).members.size();
  if (outnumbered && acting() && env().now() >= merging_until_ && !change_timer_.running()) {
    const Contact coordinator{view.coordinator().id, view.coordinator().endpoint};
    ask_to_merge({coordinator, coordinator});
    change_timer_.start(merge_patience);
  }
  schedule_change();
}

void Gms::on_other_view(const OtherView& other) {
  if (phase_ == Phase::idle) return;
  bool worth_fetching =
      !view_ || (other.id.number > view_->id.number && !unrelated_views_.contains(other.id));
  if (view_ && view_->contains(other.holder.id)) {
    if (other.id == view_->id) return;
    for (const MemberId member : view_mismatches_.note(other, *view_, self_id(), env().now())) {
      if (phase_ != Phase::left) mark_gone(member, LeaveReason::separated);
    }
    worth_fetching = other.id.number >= view_->id.number;
  }
  if (!worth_fetching || !queries_.allow(env().now())) return;
  wire::Membership query;
  query.set_query(encode(env().self().endpoint));
  send(other.holder, cut(query));
}

}  // namespace covey
