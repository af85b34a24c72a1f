#include "process/position.h"

#include <algorithm>

#include "work/process.pb.h"

namespace covey::process {
namespace {

void put(stored::Position& out, const Position& position) {
  out.set_node(position.step);
  out.set_failures(position.failures);
  out.set_in_fault(position.in_fault);
  out.set_within(position.within);
  for (const Place& caller : position.callers) {
    stored::Position::Place& place = *out.add_callers();
    place.set_within(caller.within);
    place.set_node(caller.step);
  }
  if (const Wait& wait = position.wait; wait.stage != 0 || wait.holds()) {
    stored::Position::Wait& copy = *out.mutable_wait();
    copy.set_stage(wait.stage);
    copy.set_until(wait.until);
    copy.set_key(wait.key);
    copy.set_asks(wait.asks);
    copy.set_answer(wait.answer);
    copy.set_reason(wait.reason);
  }
  for (const Position& branch : position.branches) put(*out.add_branches(), branch);
  out.set_turn(position.turn);
  out.set_ended(position.ended);
  if (!position.fault.empty()) out.set_fault(position.fault);
  if (!position.faulted.empty()) out.set_faulted(position.faulted);
  out.set_visit(position.visit);
  out.set_idle(position.idle);
  out.set_has_only_copy(position.has_only_copy);
}

Position get(const stored::Position& in) {
  constexpr int largest_count = 1 << 30;
  const stored::Position::Wait& wait = in.wait();
  Position position{
      .step = in.node(),
      .failures = std::clamp(in.failures(), 0, largest_count),
      .in_fault = in.in_fault(),
      .ran = {in.ran().begin(), in.ran().end()},
      .last_failed = in.last_failed(),
      .within = in.within(),
      .wait = {wait.stage(), wait.until(), wait.key(), wait.asks(), wait.answer(), wait.reason()},
      .turn = std::clamp(in.turn(), 0, in.branches_size()),
      .ended = in.ended(),
      .fault = in.fault(),
      .faulted = in.faulted(),
      .visit = in.visit(),
      .idle = std::clamp(in.idle(), 0, largest_count),
      .has_only_copy = in.has_only_copy()};
  for (const auto& caller : in.callers())
    position.callers.push_back({caller.within(), caller.node()});
  for (const stored::Position& branch : in.branches()) position.branches.push_back(get(branch));
  return position;
}

/// Lower for a branch that can go on sooner.
store::WallTime readiness(const Position& branch) {
  if (branch.ended) return INT64_MAX;
  if (!branch.wait.holds()) return 0;
  return branch.wait.until != 0 ? branch.wait.until : INT64_MAX - 1;
}

}  // namespace

std::string encode(const Position& position) {
  stored::Position out;
  put(out, position);
  return out.SerializeAsString();
}

Position decode_position(const std::string& bytes) {
  if (bytes.empty()) return {};
  stored::Position in;
  return in.ParseFromString(bytes) ? get(in) : Position{.step = -1};
}

const Position& leading_branch(const Position& position) {
  const Position* best = nullptr;
  const std::size_t count = position.branches.size();
  for (std::size_t i = 0; i < count; ++i) {
    const Position& each = leading_branch(position.branches[(position.turn + i) % count]);
    if (best == nullptr || readiness(each) < readiness(*best)) best = &each;
  }
  return best == nullptr || best->ended ? position : *best;
}

int own_step(const Position& position) {
  if (position.within != 0) return position.callers.empty() ? -1 : position.callers.front().step;
  const Position& leading = leading_branch(position);
  const int step = &leading == &position ? -1 : own_step(leading);
  return step >= 0 ? step : position.step;
}

std::vector<store::VersionId> inline_versions(const Position& position) {
  std::vector<store::VersionId> ids;
  if (position.within != 0) ids.push_back(position.within);
  for (const Place& caller : position.callers) {
    if (caller.within != 0) ids.push_back(caller.within);
  }
  for (const Position& branch : position.branches)
    std::ranges::copy(inline_versions(branch), std::back_inserter(ids));
  return ids;
}

}  // namespace covey::process
