// What a node's memory store does for the other nodes.
#include <algorithm>
#include <set>

#include "store/memory/cluster_memory.h"
#include "store/pauses.h"

namespace covey::store {

std::string ClusterMemory::serve(const std::string& from, std::string_view data) {
  try {
    Piece piece = decode_piece(data);
    if (piece.call != 0) return encode(calls_.serve(from, std::move(piece)));
    const std::lock_guard lock(homes_mutex_);
    ++notices_[from];
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): an empty answer tells the caller
  }
  return {};
}

PeerReply ClusterMemory::answer(const std::string& from, PeerRequest request) {
  using Kind = PeerRequest::Kind;
  const std::lock_guard lock(life_mutex_);
  PeerReply reply;
  if (request.kind == Kind::documents) {
    reply.documents = inner().documents(request.ids);
  } else if (request.kind == Kind::versions) {
    reply.versions = own_versions(request.ids);
  } else if (request.kind == Kind::pauses) {
    for (const StoredPause& pause : pauses_in(settings(), 0)) {
      if (pause.kind == PauseKind::queue && pause.node.empty())
        reply.paused_queues[std::stoi(pause.name)] = pause.until;
    }
  } else if (request.kind == Kind::agent) {
    if (coordinator() != node_) return {node_ + " no longer keeps the agents' state"};
    if (!agents_.contains(request.agent)) {
      return {node_ +
              " lacks this agent; as the coordinator, it must have every agent of a memory store"};
    }
    reply.agent = inner().ask_agent(request.agent, request.agent_request);
  } else if (life_ == Life::handing_over ||
             (life_ == Life::handed_over && request.kind == Kind::adopt)) {
    return {node_ + " is stopping, and handing its memory store over"};
  } else if (life_ == Life::handed_over) {
    for (const Change& change : request.changes)
      reply.outcomes.push_back({Verdict::missing, {.id = change.instance.id}});
  } else if (request.kind == Kind::list) {
    const Filter filter{.ids = request.ids,
                        .states = {request.state},
                        .owner = from,
                        .queue = request.queue,
                        .due_by = request.due_by};
    for (Instance& row : inner().list(filter, request.page))
      reply.outcomes.push_back({Verdict::applied, std::move(row)});
    reply.owns_any = std::ranges::count(inner().owners(), from) > 0;
  } else {
    if (!request.versions.empty()) keep_versions(from, std::move(request.versions));
    Transaction transaction{.owner = from,
                            .submissions = std::move(request.adoptions),
                            .changes = std::move(request.changes)};
    Outcomes outcomes = inner().commit(transaction);
    reply.outcomes = std::move(outcomes.changes);
    reply.readied = std::move(outcomes.readied);
    tell_new_owners(reply.outcomes, from);
  }
  return reply;
}

/// Tells each new owner that it has rows in this store. This happens before the commit is answered,
/// so that the owner knows where to look when it hears of a row.
void ClusterMemory::tell_new_owners(const std::vector<Outcome>& outcomes,
                                    const std::string& committer) {
  std::set<std::string> owners;
  for (const Outcome& outcome : outcomes) {
    const Instance& row = outcome.instance;
    if (outcome.applied() && is_active(row.state) && row.owner != committer && row.owner != node_)
      owners.insert(row.owner);
  }
  for (const std::string& owner : owners) link_.notify(owner, encode(ownership_notice()));
}

}  // namespace covey::store
