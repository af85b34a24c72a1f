#include <algorithm>

#include "group/membership.pb.h"
#include "protocols/codec.h"
#include "protocols/membership/gms_protocol.h"
#include "protocols/membership/view_forms.h"

// A small view goes whole to everyone, and is repeated to each member until it confirms.
//
// A large view is multicast as a difference. Its newcomers get it whole, each from one older
// member, so that no member sends it more than a few times. Votes serve as confirmations, and
// whoever still misses the view fetches it from a neighbour whose heartbeats name it.
namespace covey {
namespace {

constexpr std::size_t newcomers_per_member = 8;
constexpr int max_difference_repeats = 3;
/// A difference is multicast again while more than one member in so many lacks it.
constexpr std::size_t members_per_straggler = 16;

}  // namespace

void Gms::describe(wire::Membership& message) const {
  message.set_last_merge(last_merge_);
  if (view_->large()) message.set_kept(kept_);
  if (phase_ < Phase::leaving) elector_.describe(message);
}

const std::vector<Piece>& Gms::view_pieces() {
  if (view_pieces_.empty()) {
    wire::Membership message;
    encode(view_->view(), *message.mutable_view());
    describe(message);
    view_pieces_ = cut(message);
  }
  return view_pieces_;
}

void Gms::spread_own_view(const IndexedView& previous) {
  if (view_->large()) {
    kept_ = count_kept(previous, view_->view());
    wire::Membership message;
    encode_difference(previous, view_->view(), *message.mutable_difference());
    describe(message);
    difference_pieces_ = cut(message);
    difference_base_ = previous.id();
    inform_newcomers();
  }
  for (const MemberId member : view_->sorted_ids()) {
    if (member != self_id()) uninformed_.insert(uninformed_.end(), member);
  }
  if (!uninformed_.empty()) send({}, view_->large() ? difference_pieces_ : view_pieces());
  for (const auto& [member, reason] : view_->view().departed) {
    if (reason != LeaveReason::left) continue;
    const bool by_difference = view_->large() && has_feature(member, Feature::large_groups);
    send({member.id, member.endpoint}, by_difference ? difference_pieces_ : view_pieces());
  }
  spread_repeats_ = 0;
  spread_pause_ = view_->large() ? longest_repeat_pause : first_repeat_pause;
  spread_timer_.start(spread_pause_);
}

void Gms::spread_view() {
  if (uninformed_.empty()) return;
  if (view_->large()) {
    const auto lacking = std::ranges::count_if(
        uninformed_, [&](MemberId member) { return view_->position(member) < kept_; });
    if (lacking * members_per_straggler <= kept_) return;
    if (++spread_repeats_ > max_difference_repeats) return;
    send({}, difference_pieces_);
  } else {
    for (const MemberId member : uninformed_) send({member}, view_pieces());
  }
  spread_pause_ = std::min(2 * spread_pause_, longest_repeat_pause);
  spread_timer_.start(spread_pause_);
}

void Gms::inform_newcomers() {
  const std::size_t first = view_->position(self_id()).value_or(0) * newcomers_per_member + 1;
  const std::size_t end = std::min(first + newcomers_per_member, view_->size());
  for (std::size_t position = std::max(first, kept_); position < end; ++position) {
    send({view_->members()[position].id}, view_pieces());
  }
}

void Gms::answer_query(MemberId from, const wire::Membership& query) {
  const auto held = decode(query.held());
  if (held == view_->id()) return;
  const bool by_difference = !difference_pieces_.empty() && held == difference_base_;
  send({from, decode_endpoint(query.query())}, by_difference ? difference_pieces_ : view_pieces());
}

}  // namespace covey
