// What a node's memory store does for its own node. cluster_memory_server.cpp has what it does for
// the others, and cluster_memory_hand_over.cpp what it does as its node stops.
#include "store/memory/cluster_memory.h"

#include <algorithm>
#include <random>

#include "store/memory/memory_agent.h"
#include "store/pauses.h"

namespace covey::store {

/// How far a transaction has come, so that a repeat goes on from there.
struct ClusterMemory::CommitState : Attempts {
  /// A call whose answer has not come. It is repeated as it was, before anything else.
  struct Call {
    std::string home;
    std::uint64_t number = 0;
    std::vector<std::size_t> changes;
  };

  /// The places of the changes whose rows have not been found yet.
  std::vector<std::size_t> unfound() const {
    std::vector<std::size_t> places;
    for (std::size_t i = 0; i < outcomes.changes.size(); ++i) {
      if (outcomes.changes[i].verdict == Verdict::missing) places.push_back(i);
    }
    return places;
  }

  Outcomes outcomes;
  std::optional<Call> unanswered;
};

InstanceId random_first_id() {
  std::random_device entropy;
  return std::uniform_int_distribution<InstanceId>(1, InstanceId{1} << 52)(entropy);
}

ClusterMemory::ClusterMemory(std::string node, const std::string& identity, InstanceId first_id,
                             PeerLink& link)
    : ForwardingBackend(open_memory(identity, first_id)),
      node_(std::move(node)),
      first_id_(first_id),
      link_(link),
      calls_(link, first_id, [this](const std::string& from, PeerRequest request) {
        return answer(from, std::move(request));
      }) {}

std::vector<std::string> ClusterMemory::homes() {
  std::vector<std::string> members = link_.members();
  const std::lock_guard lock(homes_mutex_);
  std::erase_if(members, [&](const std::string& member) { return !notices_.contains(member); });
  if (members.empty()) home_of_.clear();
  return members;
}

std::string ClusterMemory::coordinator() const {
  const std::vector<std::string> members = link_.members();
  return members.empty() ? node_ : members.front();
}

std::vector<Version> ClusterMemory::own_versions(const std::vector<VersionId>& ids) {
  std::vector<Version> versions = inner().versions({});
  std::erase_if(versions,
                [&](const Version& each) { return std::ranges::count(ids, each.id) == 0; });
  return versions;
}

void ClusterMemory::keep_versions(const std::string& from, std::vector<Version> versions) {
  std::erase_if(versions, [&](const Version& each) { return !own_versions({each.id}).empty(); });
  // Without a holder, the declaration never counts.
  inner().declare(from, "", versions);
}

std::vector<Version> ClusterMemory::versions(const VersionFilter& filter) {
  const PeerRequest request{.kind = PeerRequest::Kind::versions, .ids = filter.wanted};
  for (const std::string& member : link_.members()) {
    if (member == node_ || own_versions(filter.wanted).size() == filter.wanted.size()) continue;
    try {
      keep_versions(member, calls_.call(member, calls_.next_call(), request).versions);
    } catch (const Unreachable&) {  // NOLINT(bugprone-empty-catch): another member may have them
    }
  }
  return inner().versions(filter);
}

void ClusterMemory::adopt_pauses() {
  for (const std::string& member : link_.members()) {
    if (member == node_) continue;
    try {
      const PeerReply reply = calls_.call(member, calls_.next_call(), {PeerRequest::Kind::pauses});
      edit_settings([&](ClusterSettings& settings) {
        for (const auto& [queue, until] : reply.paused_queues)
          set_pause(settings, {PauseKind::queue, std::to_string(queue), "", until});
      });
      return;
    } catch (const Unreachable&) {  // NOLINT(bugprone-empty-catch): the next member is asked
    }
  }
}

Outcomes ClusterMemory::commit(Transaction& transaction) {
  if (!transaction.attempts) {
    if (transaction.vacant && std::ranges::count(leases(), *transaction.vacant, &Lease::name) > 0) {
      throw Fenced("the lease " + *transaction.vacant + " is held");
    }
    const auto state = std::make_shared<CommitState>();
    state->outcomes = inner().commit(transaction);
    tell_new_owners(state->outcomes.changes, node_);
    // Only an owner's changes are sent to other stores. An operator's changes apply only to the
    // rows in this node's store.
    if (!transaction.owner || state->unfound().empty()) return std::move(state->outcomes);
    transaction.attempts = state;
  }
  auto& state = static_cast<CommitState&>(*transaction.attempts);
  finish_call(transaction, state);
  const std::vector<std::string> candidates = homes();
  for (const bool known_only : {true, false}) {
    for (const std::string& home : candidates) commit_at(home, known_only, transaction, state);
  }
  // A home that has left may have handed the rest over to this store meanwhile.
  commit_here(transaction, state);
  return state.outcomes;
}

void ClusterMemory::commit_here(const Transaction& transaction, CommitState& state) {
  const std::vector<std::size_t> places = state.unfound();
  Transaction rest{.owner = node_};
  for (const std::size_t place : places) rest.changes.push_back(transaction.changes[place]);
  Outcomes outcomes = inner().commit(rest);
  tell_new_owners(outcomes.changes, node_);
  for (std::size_t i = 0; i < places.size(); ++i)
    state.outcomes.changes[places[i]] = std::move(outcomes.changes[i]);
  std::ranges::move(outcomes.readied, std::back_inserter(state.outcomes.readied));
}

void ClusterMemory::commit_at(const std::string& home, bool known_only,
                              const Transaction& transaction, CommitState& state) {
  std::vector<std::size_t> places = state.unfound();
  if (known_only) {
    const std::lock_guard lock(homes_mutex_);
    std::erase_if(places, [&](std::size_t place) {
      const auto known = home_of_.find(transaction.changes[place].instance.id);
      return known == home_of_.end() || known->second != home;
    });
  }
  if (places.empty()) return;
  state.unanswered = {home, calls_.next_call(), std::move(places)};
  finish_call(transaction, state);
}

void ClusterMemory::finish_call(const Transaction& transaction, CommitState& state) {
  if (state.unanswered && std::ranges::count(link_.members(), state.unanswered->home) == 0)
    state.unanswered.reset();
  if (!state.unanswered) return;
  const auto& [home, number, places] = *state.unanswered;
  PeerRequest request{PeerRequest::Kind::commit};
  for (const std::size_t place : places) request.changes.push_back(transaction.changes[place]);
  PeerReply reply = calls_.call(home, number, request);
  if (reply.outcomes.size() != places.size()) throw Unreachable(home + " gave a malformed answer");
  std::ranges::move(reply.readied, std::back_inserter(state.outcomes.readied));
  const std::lock_guard lock(homes_mutex_);
  for (std::size_t i = 0; i < places.size(); ++i) {
    const Instance& row =
        (state.outcomes.changes[places[i]] = std::move(reply.outcomes[i])).instance;
    if (row.owner == node_ && is_active(row.state)) {
      home_of_[row.id] = home;
    } else {
      home_of_.erase(row.id);
    }
  }
  state.unanswered.reset();
}

std::vector<Instance> ClusterMemory::list(const Filter& filter, const Page& page) {
  std::vector<Instance> rows;
  // Only the scheduler's questions about its own active instances reach other stores.
  const bool own_active = filter.owner == node_ && filter.states.size() == 1 &&
                          is_active(filter.states.front()) && !filter.process && !filter.key &&
                          !filter.updated_before && !filter.updated_since && !page.newest_first;
  if (own_active) {
    const PeerRequest request{.kind = PeerRequest::Kind::list,
                              .state = filter.states.front(),
                              .queue = filter.queue,
                              .page = page,
                              .ids = filter.ids,
                              .due_by = filter.due_by};
    for (const std::string& home : homes())
      std::ranges::move(list_at(home, request), std::back_inserter(rows));
  }
  // This node's store is read last, so that a row which another hands over meanwhile is not missed.
  if (rows.empty()) return inner().list(filter, page);
  std::ranges::move(inner().list(filter, page), std::back_inserter(rows));
  std::ranges::sort(rows, {}, &Instance::id);
  rows.erase(std::ranges::unique(rows, {}, &Instance::id).begin(), rows.end());
  if (filter.due_by) std::ranges::stable_sort(rows, {}, &Instance::not_before);
  if (rows.size() > page.limit) rows.resize(page.limit);
  return rows;
}

std::vector<Instance> ClusterMemory::list_at(const std::string& home, const PeerRequest& request) {
  std::unique_lock lock(homes_mutex_);
  const std::uint64_t notices = notices_[home];
  lock.unlock();
  PeerReply reply = calls_.call(home, calls_.next_call(), request);
  lock.lock();
  if (!reply.owns_any && notices_[home] == notices) notices_.erase(home);
  std::vector<Instance> rows;
  rows.reserve(reply.outcomes.size());
  for (Outcome& outcome : reply.outcomes) rows.push_back(std::move(outcome.instance));
  return rows;
}

std::vector<std::optional<Bytes>> ClusterMemory::documents(std::span<const DocumentId> ids) {
  std::vector<std::optional<Bytes>> found = inner().documents(ids);
  for (const std::string& home : homes()) {
    PeerRequest request{PeerRequest::Kind::documents};
    std::vector<std::size_t> places;
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (found[i] || ids[i] == 0) continue;
      places.push_back(i);
      request.ids.push_back(ids[i]);
    }
    if (places.empty()) break;
    PeerReply reply = calls_.call(home, calls_.next_call(), request);
    reply.documents.resize(places.size());
    for (std::size_t i = 0; i < places.size(); ++i)
      found[places[i]] = std::move(reply.documents[i]);
  }
  return found;
}

Lease ClusterMemory::edit_lease(const std::string& name, bool wait,
                                const std::function<void(Lease&)>& edit) {
  if (!name.starts_with(agent_lock(""))) return inner().edit_lease(name, wait, edit);
  const bool coordinates = coordinator() == node_;
  return inner().edit_lease(name, wait, [&](Lease& lease) {
    if (lease.holder.empty() && !coordinates) return;
    // Tokens start at this store's own number, so the next coordinator will not repeat one.
    lease.token = std::max(lease.token, first_id_);
    edit(lease);
  });
}

bool ClusterMemory::renew(const Fence& fence) {
  // Tell each owner again that it has rows here. It may have missed the notice, or restarted.
  for (const std::string& owner : inner().owners()) {
    if (owner != node_) link_.notify(owner, encode(ownership_notice()));
  }
  calls_.keep_only(link_.members());
  return inner().renew(fence);
}

std::vector<Lease> ClusterMemory::leases() {
  std::vector<Lease> held = inner().leases();
  const std::int64_t round = ++rounds_;
  for (const std::string& member : link_.members()) {
    if (member != node_)
      held.push_back({node_lease(member), member, 1, round, default_lease_length, feature_level});
  }
  std::ranges::sort(held, {}, &Lease::name);
  return held;
}

void ClusterMemory::open_agent(const std::string& agent) {
  const std::lock_guard lock(life_mutex_);
  agents_.insert(agent);
}

AgentReply ClusterMemory::ask_agent(const std::string& agent, const AgentRequest& request) {
  const std::string keeper = coordinator();
  if (keeper == node_) return inner().ask_agent(agent, request);
  const PeerRequest call{
      .kind = PeerRequest::Kind::agent, .agent = agent, .agent_request = request};
  AgentReply reply = calls_.call(keeper, calls_.next_call(), call).agent;
  // Keep a copy of the row, from which this node continues if it becomes the coordinator.
  inner().with_agent(agent, Access::write, [&](AgentTables& tables) {
    if (coordinator() != node_) static_cast<MemoryAgent&>(tables).copy_row(reply.row);
  });
  return reply;
}

}  // namespace covey::store
