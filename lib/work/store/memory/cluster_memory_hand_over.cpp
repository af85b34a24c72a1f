// How a stopping node's memory store gives its rows to the stores of their owners.
#include <fmt/core.h>

#include <array>
#include <set>

#include "store/memory/cluster_memory.h"

namespace covey::store {
namespace {

/// The instances that need a signal from this store, and those that owe one to them. In different
/// stores, the former would wait for ever.
std::set<InstanceId> linked_instances(Backend& store) {
  std::set<InstanceId> ids;
  for (const KeptSignal& signal : store.signals({.limit = SIZE_MAX})) ids.insert(signal.addressee);
  Filter unfinished{.states = active_states()};
  unfinished.states.insert(unfinished.states.end(), {State::halted, State::interrupted});
  for (const Instance& row : store.list(unfinished, {.limit = SIZE_MAX})) {
    const Links links = links_of(row);
    if (!links.reply_key.empty()) ids.insert({links.parent, row.id});
    if (!links.awaits.empty() || row.state == State::held) ids.insert(row.id);
  }
  return ids;
}

Submission whole_instance(Backend& store, Instance row) {
  const auto texts = store.documents(std::array{row.document, row.original});
  row.key.clear();  // The other store may know the key with another document.
  Submission whole{row, texts[0].value_or(Bytes()), {}, store.history(row.id)};
  if (row.original != row.document) whole.original = texts[1].value_or(Bytes());
  for (const Attachment& each : links_of(row).attachments)
    whole.attachments.push_back({each.name, store.documents({&each.id, 1})[0].value_or(Bytes())});
  return whole;
}

}  // namespace

void ClusterMemory::check_hand_over() {
  for (const std::string& owner : inner().owners()) {
    if (owner != node_) calls_.call(owner, calls_.next_call(), {PeerRequest::Kind::pauses});
  }
}

std::vector<std::string> ClusterMemory::hand_over() {
  const auto count_of = [&](const Filter& filter) {
    std::int64_t count = 0;
    for (const Tally& group : inner().tally(filter)) count += group.count;
    return count;
  };
  const auto become = [&](Life life) {
    const std::lock_guard lock(life_mutex_);
    life_ = life;
  };
  become(Life::handing_over);
  std::vector<std::string> losses;
  const std::set<InstanceId> linked = linked_instances(inner());
  for (const std::string& owner : inner().owners()) {
    try {
      if (owner != node_) hand_over_to(owner, linked);
    } catch (const Unreachable& error) {
      losses.push_back(fmt::format("up to {} instances on {} may end with this memory store: {}",
                                   count_of({.states = active_states(), .owner = owner}), owner,
                                   error.what()));
    }
  }
  become(Life::handed_over);
  const auto report = [&](const Filter& filter, std::string_view kind) {
    const std::int64_t count = count_of(filter);
    if (count > 0) losses.push_back(fmt::format("{} {} end with this memory store", count, kind));
  };
  report({.states = active_states(), .owner = node_}, "waiting instances that no peer took");
  for (const std::string& owner : inner().owners()) {
    if (owner == node_ || linked.empty()) continue;
    report({.ids = {linked.begin(), linked.end()}, .states = active_states(), .owner = owner},
           "instances that wait for a child, a message or their order key");
  }
  report({.states = {State::halted, State::interrupted}}, "halted or interrupted instances");
  return losses;
}

void ClusterMemory::hand_over_to(const std::string& owner, const std::set<InstanceId>& linked) {
  constexpr std::int64_t bytes_per_call = std::int64_t{32} << 20;
  const Filter filter{.states = active_states(), .owner = owner};
  for (Page page;;) {
    PeerRequest request{PeerRequest::Kind::adopt};
    std::int64_t bytes = 0;
    const InstanceId after = page.after;
    for (Instance& row : inner().list(filter, page)) {
      if (bytes > bytes_per_call) break;
      page.after = row.id;
      if (linked.contains(row.id)) continue;
      bytes += row.document_bytes + row.original_bytes + attached_bytes(row);
      request.adoptions.push_back(whole_instance(inner(), std::move(row)));
    }
    if (page.after == after) return;
    // An instance may be inside any of them, as an inline sub-process.
    request.versions = inner().versions({});
    calls_.call(owner, calls_.next_call(), request);
  }
}

}  // namespace covey::store
