#include "consensus/voters.h"

#include <algorithm>

namespace covey::raft {

const wire::Voter* find_voter(const wire::Voters& voters, std::string_view name) {
  for (const wire::Voter& voter : voters.list()) {
    if (voter.name() == name) return &voter;
  }
  return nullptr;
}

bool votes(const wire::Voters& voters, LogId log) {
  return std::ranges::count(voters.list(), log, &wire::Voter::log) > 0;
}

std::uint64_t majority_value(const wire::Voters& voters,
                             const std::function<std::uint64_t(LogId)>& value_of) {
  std::vector<std::uint64_t> values;
  for (const wire::Voter& voter : voters.list()) {
    if (voter.log() != 0) values.push_back(value_of(voter.log()));
  }
  std::ranges::sort(values, std::greater());
  return values.empty() ? 0 : values[values.size() / 2];
}

bool is_majority(const wire::Voters& voters, const std::function<bool(LogId)>& counts) {
  return majority_value(voters, counts) != 0;
}

std::vector<std::string> names_of(const wire::Voters& voters) {
  std::vector<std::string> names;
  for (const wire::Voter& voter : voters.list()) names.push_back(voter.name());
  std::ranges::sort(names);
  return names;
}

}  // namespace covey::raft
