#include "consensus/state/key_values.h"

#include <fmt/core.h>

#include <algorithm>

#include "consensus/operations.h"

namespace covey::raft {
namespace {

constexpr std::size_t max_history_bytes = std::size_t{16} << 20;
constexpr std::size_t changes_bytes = std::size_t{1} << 20;

/// What an item counts towards the limits. Voters must agree on it, so it can never change.
std::size_t cost_of(std::string_view key, std::string_view value = {}) {
  return key.size() + value.size() + 100;
}

wire::Outcome data_full() {
  return make_failure(wire::Outcome::REFUSED,
                      fmt::format("the map and the counters are full at {} MiB; remove something",
                                  max_data_bytes >> 20));
}

}  // namespace

bool KeyValues::resize(std::size_t before, std::size_t after) {
  if (bytes_ - before + after > max_data_bytes) return false;
  bytes_ = bytes_ - before + after;
  return true;
}

wire::Outcome KeyValues::put(const wire::Operation& operation, std::uint64_t revision) {
  const std::string& key = operation.name();
  const auto old = values_.find(key);
  const bool exists = old != values_.end();
  const bool swaps = operation.kind() == wire::Operation::SWAP;
  if (swaps && exists != operation.has_expected()) return {};
  if (swaps && exists && old->second.bytes != operation.expected()) return {};
  if (!resize(exists ? cost_of(key, old->second.bytes) : 0,
              operation.has_value() ? cost_of(key, operation.value()) : 0)) {
    return data_full();
  }
  if (operation.has_value()) {
    values_.insert_or_assign(old, key, Value{operation.value(), revision});
  } else if (exists) {
    values_.erase(old);
  }
  if (exists || operation.has_value()) remember(operation, revision);
  wire::Outcome outcome;
  outcome.set_done(swaps || exists);
  return outcome;
}

void KeyValues::remember(const wire::Operation& operation, std::uint64_t revision) {
  wire::Change& change = history_.emplace_back();
  change.set_key(operation.name());
  if (operation.has_value()) change.set_value(operation.value());
  change.set_revision(revision);
  history_bytes_ += cost_of(change.key(), change.value());
  for (; history_bytes_ > max_history_bytes; history_.pop_front()) {
    history_bytes_ -= cost_of(history_.front().key(), history_.front().value());
    forgotten_ = history_.front().revision();
  }
}

wire::Outcome KeyValues::change_counter(const wire::Operation& operation) {
  const std::string& name = operation.name();
  const std::int64_t before = count(name);
  std::int64_t after = operation.number();
  if (operation.kind() == wire::Operation::SWAP_NUMBER) {
    if (before != operation.expected_number()) return {};
  } else if (__builtin_add_overflow(before, operation.number(), &after)) {
    return make_failure(wire::Outcome::REFUSED, "the counter would overflow its 64 bits");
  }
  if (!resize(before != 0 ? cost_of(name) : 0, after != 0 ? cost_of(name) : 0)) return data_full();
  if (after == 0) {
    counters_.erase(name);
  } else {
    counters_[name] = after;
  }
  wire::Outcome outcome;
  outcome.set_done(true);
  outcome.set_number(after);
  return outcome;
}

wire::Outcome KeyValues::get(const std::string& key) const {
  wire::Outcome outcome;
  if (const auto found = values_.find(key); found != values_.end()) {
    outcome.set_value(found->second.bytes);
  }
  return outcome;
}

std::int64_t KeyValues::count(const std::string& counter) const {
  const auto found = counters_.find(counter);
  return found != counters_.end() ? found->second : 0;
}

wire::Outcome KeyValues::changes(const std::string& prefix, std::uint64_t known,
                                 std::uint64_t revision) const {
  const bool continues = known != 0 && known >= forgotten_ && known <= revision;
  wire::Outcome outcome = continues ? wire::Outcome() : list(prefix);
  outcome.set_revision(revision);
  if (!continues) return outcome;
  std::size_t bytes = 0;
  auto change = std::ranges::upper_bound(history_, known, {}, &wire::Change::revision);
  for (; change != history_.end(); ++change) {
    if (!change->key().starts_with(prefix)) continue;
    *outcome.add_changes() = *change;
    bytes += cost_of(change->key(), change->value());
    if (bytes < changes_bytes) continue;
    outcome.set_revision(change->revision());
    break;
  }
  return outcome;
}

wire::Outcome KeyValues::list(const std::string& prefix) const {
  wire::Outcome outcome;
  outcome.set_listing(true);
  std::size_t bytes = 0;
  for (auto item = values_.lower_bound(prefix);
       item != values_.end() && item->first.starts_with(prefix); ++item) {
    bytes += cost_of(item->first, item->second.bytes);
    if (bytes > max_listing_bytes) {
      return make_failure(
          wire::Outcome::REFUSED,
          fmt::format("the keys with this prefix hold over {} MiB; use a longer one",
                      max_listing_bytes >> 20));
    }
    wire::Change& change = *outcome.add_changes();
    change.set_key(item->first);
    change.set_value(item->second.bytes);
    change.set_revision(item->second.revision);
  }
  return outcome;
}

void KeyValues::save(wire::State& state) const {
  for (const auto& [key, value] : values_) {
    wire::Change& saved = *state.add_keys();
    saved.set_key(key);
    saved.set_value(value.bytes);
    saved.set_revision(value.revision);
  }
  for (const auto& [name, value] : counters_) {
    wire::State::Counter& saved = *state.add_counters();
    saved.set_name(name);
    saved.set_value(value);
  }
}

void KeyValues::load(wire::State& state, std::uint64_t revision) {
  forgotten_ = revision;
  for (wire::Change& saved : *state.mutable_keys()) {
    bytes_ += cost_of(saved.key(), saved.value());
    values_.emplace_hint(values_.end(), saved.key(),
                         Value{std::move(*saved.mutable_value()), saved.revision()});
  }
  for (const wire::State::Counter& saved : state.counters()) {
    bytes_ += cost_of(saved.name());
    counters_.emplace(saved.name(), saved.value());
  }
}

}  // namespace covey::raft
