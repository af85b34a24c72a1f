#include "consensus/state/sessions.h"

#include "consensus/operations.h"

namespace covey::raft {
namespace {

constexpr std::size_t cost_of_outcome = 32;

}  // namespace

std::optional<wire::Outcome> Sessions::apply(const wire::Request& request, Index index,
                                             const std::function<wire::Outcome()>& effect) {
  // A session that was dropped had been used after it began, so it cannot pass for a new one.
  if (!sessions_.contains(request.session()) && request.since() < forgotten_) {
    wire::Outcome outcome = make_failure(wire::Outcome::SESSION_EXPIRED);
    outcome.set_revision(index);
    return outcome;
  }
  Session& session = sessions_[request.session()];
  by_last_use_.erase(std::exchange(session.last_used, index));
  by_last_use_.emplace_hint(by_last_use_.end(), index, request.session());
  forget_before(session, request.floor());

  std::optional<wire::Outcome> outcome;
  if (request.sequence() > session.next) {
    outcome = make_failure(wire::Outcome::AGAIN);
  } else if (request.sequence() == session.next) {
    outcome = effect();
    keep(session, outcome->SerializeAsString());
    ++session.next;
  } else if (const auto age = session.next - request.sequence(); age <= session.outcomes.size()) {
    outcome.emplace().ParseFromString(*(session.outcomes.end() - age));
  }
  drop_idle();
  return outcome;
}

void Sessions::keep(Session& session, std::string outcome) {
  bytes_ += outcome.size() + cost_of_outcome;
  session.outcomes.push_back(std::move(outcome));
}

/// A request that the client gave up can then no longer take effect after its later ones.
void Sessions::forget_before(Session& session, std::uint64_t floor) {
  while (!session.outcomes.empty() && session.next - session.outcomes.size() < floor) {
    bytes_ -= session.outcomes.front().size() + cost_of_outcome;
    session.outcomes.pop_front();
  }
  session.next = std::max(session.next, floor);
}

void Sessions::drop_idle() {
  while (sessions_.size() > max_sessions || bytes_ > max_bytes) {
    const auto oldest = by_last_use_.extract(by_last_use_.begin());
    forgotten_ = oldest.key();
    forget_before(sessions_.at(oldest.mapped()), UINT64_MAX);
    sessions_.erase(oldest.mapped());
  }
}

void Sessions::save(wire::State& state) const {
  state.set_sessions_forgotten(forgotten_);
  for (const auto& [last_used, id] : by_last_use_) {
    const Session& session = sessions_.at(id);
    wire::State::Session& saved = *state.add_sessions();
    saved.set_id(id);
    saved.set_last_used(last_used);
    saved.set_next(session.next);
    saved.mutable_outcomes()->Add(session.outcomes.begin(), session.outcomes.end());
  }
}

void Sessions::load(const wire::State& state) {
  forgotten_ = state.sessions_forgotten();
  for (const wire::State::Session& saved : state.sessions()) {
    if (sessions_.contains(saved.id())) continue;
    if (!by_last_use_.emplace(saved.last_used(), saved.id()).second) continue;
    Session& session = sessions_[saved.id()] = {saved.last_used(), saved.next()};
    for (const std::string& outcome : saved.outcomes()) keep(session, outcome);
  }
}

}  // namespace covey::raft
