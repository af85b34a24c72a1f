#pragma once

#include <deque>
#include <map>
#include <string>

#include "consensus/types.h"

namespace covey::raft {

/// The replicated map and counters, with the map's recent changes for those who watch it.
class KeyValues {
 public:
  /// PUT and SWAP.
  wire::Outcome put(const wire::Operation& operation, std::uint64_t revision);
  /// ADD and SWAP_NUMBER.
  wire::Outcome change_counter(const wire::Operation& operation);

  wire::Outcome get(const std::string& key) const;
  std::int64_t count(const std::string& counter) const;
  /// The changes under the prefix after the revision `known`, or a listing if those are forgotten.
  wire::Outcome changes(const std::string& prefix, std::uint64_t known,
                        std::uint64_t revision) const;

  void save(wire::State& state) const;
  /// Requires an empty object. It takes the values out of `state`.
  void load(wire::State& state, std::uint64_t revision);

 private:
  struct Value {
    std::string bytes;
    std::uint64_t revision;
  };

  /// Counts a change in size. Returns false, and counts nothing, if it would pass the limit.
  bool resize(std::size_t before, std::size_t after);
  void remember(const wire::Operation& operation, std::uint64_t revision);
  wire::Outcome list(const std::string& prefix) const;

  std::map<std::string, Value> values_;
  std::map<std::string, std::int64_t> counters_;  ///< Only those that are not zero.
  std::size_t bytes_ = 0;
  /// These three are not replicated. The history has every change after `forgotten_`.
  std::deque<wire::Change> history_;
  std::size_t history_bytes_ = 0;
  std::uint64_t forgotten_ = 0;
};

}  // namespace covey::raft
