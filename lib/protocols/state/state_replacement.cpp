#include "protocols/state/state_protocol.h"
#include "stack/features.h"

namespace covey {

bool StateTransfer::handle_relay_signal(const Event& event) {
  if (const auto* annex = signal_if<StateAnnex>(event)) {
    send_annex(*annex);
  } else if (signal_if<BeginReplacement>(event) != nullptr) {
    begin_replacement();
  } else if (const auto* end = signal_if<EndReplacement>(event)) {
    end_replacement(end->outcome);
  } else {
    return false;
  }
  return true;
}

void StateTransfer::send_annex(const StateAnnex& annex) {
  if (!serving_ || annex.transfer != transfers_) return;
  const Member* joiner = view_->find(serving_->joiner);
  if (joiner == nullptr || !has_feature(*joiner, Feature::state_push)) return;
  send(joiner->id, header_of(Header::ANNEX, serving_->attempt), annex.bytes);
}

void StateTransfer::begin_replacement() {
  const bool granted = holding_ == Header::CURRENT && yields();
  if (granted) {
    replacing_ = true;
    dispute(view_->id, {});
  }
  env().pass_up(Signal{ReplacementBegun{granted}});
}

/// The new state reaches the other members by winning a contest, as after a merge. So whatever
/// happens meanwhile, all members end up with the same state.
void StateTransfer::end_replacement(EndReplacement::Outcome outcome) {
  if (!std::exchange(replacing_, false)) return;
  if (outcome == EndReplacement::Outcome::replaced) {
    ++lineage_.pushes;
    claim_.set_subgroup(std::to_string(on_wire(self_id())));
  } else if (outcome == EndReplacement::Outcome::spoiled) {
    holding_ = Header::INITIAL;
    known_sources_.emplace();  // What is left of its state must not become the group's.
  }
  call_for_contest();
  answer_probes();
}

}  // namespace covey
