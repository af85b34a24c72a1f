#pragma once

#include <functional>
#include <string>
#include <vector>

#include "consensus/types.h"

namespace covey::raft {

/// Null if the list has no such name.
const wire::Voter* find_voter(const wire::Voters& voters, std::string_view name);
bool votes(const wire::Voters& voters, LogId log);
/// The highest value that more than half of the admitted voters have reached. Zero if there are
/// none.
std::uint64_t majority_value(const wire::Voters& voters,
                             const std::function<std::uint64_t(LogId)>& value_of);
bool is_majority(const wire::Voters& voters, const std::function<bool(LogId)>& counts);
/// Sorted, so that two lists can be compared.
std::vector<std::string> names_of(const wire::Voters& voters);

}  // namespace covey::raft
