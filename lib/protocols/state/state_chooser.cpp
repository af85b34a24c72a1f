#include "protocols/state/state_chooser.h"
#include "stack/signals.h"

#include <algorithm>

namespace covey {
namespace {

bool yields_state(const Member& member) {
  return member.advertised.contains(yields_state_key);
}

bool chooses(const Member& member) {
  return yields_state(member) && member.advertised.at(yields_state_key) == chooses_state;
}

/// A copy of a state cannot win once another copy has been replaced by another site's state.
void drop_replaced(std::vector<RankedState>& states) {
  std::map<MemberId, std::uint64_t> most;
  for (const RankedState& one : states) {
    most[one.lineage.founder] = std::max(most[one.lineage.founder], one.lineage.pushes);
  }
  std::erase_if(states,
                [&](const auto& one) { return one.lineage.pushes < most[one.lineage.founder]; });
}

}  // namespace

MemberId chooser_of(const View& view) {
  const auto merit = [](const Member& member) {
    return std::tuple(yields_state(member), !member.observer(), chooses(member));
  };
  const Member& best = *std::ranges::max_element(view.members, {}, merit);
  return yields_state(best) ? best.id : MemberId{};
}

bool StateChooser::application_chooses() const {
  return chooses(environment_.self());
}

void StateChooser::open(std::shared_ptr<const View> view, std::size_t quorum) {
  view_ = std::move(view);
  one_leader_ = quorum == 0 || 2 * quorum > count_voters(view_->members);
  ask(application_chooses());
}

void StateChooser::ask(bool ask_application) {
  answers_.clear();
  states_.clear();
  asked_application_ = ask_application;
  Header probe;
  probe.set_kind(Header::PROBE);
  probe.set_attempt(attempt_ = ++attempts_);
  probe.set_view(view_->id.number);
  probe.set_contest(true);
  probe.set_ask_application(ask_application);
  for (const Member& member : view_->members) send_(member.id, probe);
}

void StateChooser::on_answer(MemberId from, const Header& answer, const wire::StateClaim& claim) {
  if (!view_->contains(from) || !answers_.try_emplace(from, Answer{answer, claim}).second) return;
  if (answers_.size() == view_->members.size()) decide();
}

void StateChooser::gather_states() {
  std::map<std::pair<std::string, std::uint64_t>, std::size_t> places;
  for (const Member& member : view_->members) {
    const auto& [header, claim] = answers_.at(member.id);
    if (header.holding() != Header::OUTDATED) continue;
    Lineage lineage = decode(header.lineage(), environment_.now());
    // Release 0.1 reports no history, and its state must not lose to one that has seen no
    // multicast.
    if (!header.has_lineage()) lineage.history = 1;
    const auto [place, added] =
        places.try_emplace({claim.subgroup(), lineage.pushes}, states_.size());
    if (added) states_.push_back({{.summary = claim.summary()}, lineage, true});
    RankedState& ranked = states_[place->second];
    ranked.candidate.members.push_back(member);
    ranked.candidate.had_leader |= claim.had_leader();
    ranked.candidate.history = std::max(ranked.candidate.history, lineage.history);
    ranked.empty &= claim.empty();
    // Members of one subgroup differ only by what is still on its way to some of them.
    Lineage& best = ranked.lineage;
    std::tie(best.led_view, best.led_history) =
        std::max(std::pair(best.led_view, best.led_history),
                 std::pair(lineage.led_view, lineage.led_history));
    best.history = ranked.candidate.history;
  }
}

void StateChooser::decide() {
  // A member that still calls its state current cannot be made to give it up.
  const bool settled = std::ranges::any_of(
      answers_, [](const auto& entry) { return entry.second.header.holding() == Header::CURRENT; });
  if (!settled) gather_states();
  if (states_.empty()) return announce({});
  drop_replaced(states_);
  const auto founded_apart = [&](const RankedState& one) {
    return one.lineage.founder != states_.front().lineage.founder;
  };
  // Only the applications know which state is empty, and asking them may be costly.
  if (!asked_application_ && std::ranges::any_of(states_, founded_apart)) return ask(true);
  rank_states(states_, one_leader_);
  if (!application_chooses() || states_.size() == 1) return on_choice({attempt_, 0});
  ChoiceWanted wanted{attempt_};
  for (const RankedState& one : states_) wanted.candidates.push_back(one.candidate);
  environment_.pass_up(builtin_signal(std::move(wanted)));
}

void StateChooser::on_choice(const StateChosen& choice) {
  if (!asked(choice.contest) || choice.index >= states_.size()) return;
  announce(states_[choice.index].candidate.members);
}

void StateChooser::announce(const std::vector<Member>& winners) {
  ++contests_;
  Header verdict;
  verdict.set_kind(Header::VERDICT);
  verdict.set_view(view_->id.number);
  for (const Member& member : view_->members) {
    verdict.set_won(std::ranges::count(winners, member.id, &Member::id) > 0);
    if (yields_state(member)) send_(member.id, verdict);
  }
  close();
}

}  // namespace covey
