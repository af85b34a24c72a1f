#include "scheduler/distribution/peer_chooser.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "config/text.h"
#include "scheduler/distribution/methods.h"

namespace covey::scheduler {

PeerChooser::PeerChooser(const Settings& settings, const Peers& peers, PolicyFaults& faults)
    : settings_(settings),
      peers_(peers),
      faults_(faults),
      policy_(dynamic_cast<DistributionPolicy*>(settings.policy.get())),
      method_(builtin_method(settings.by_weight)) {}

std::optional<PeerChooser::Destination> PeerChooser::choose(const LocalInstance& instance,
                                                            const QueuePosition& own, Move move,
                                                            TimePoint now) {
  const StepDefinition& step = instance.process->steps[instance.step];
  bool may_stay = move < Move::away && instance.can_run();
  const bool settled = now < instance.settled_until;
  const bool balances = move == Move::for_load && !settled;
  // Nodes that disagree on the preferred nodes must pause before passing an instance back.
  const bool misplaced = !step.preferred_here && (!settled || instance.cycle_steps > 0);
  const bool restless = instance.moves >= DistributionPolicy::max_moves;
  if (may_stay && (restless || !(balances || misplaced))) return std::nullopt;

  const bool even_if_closed = !survey(instance, own, false, now);
  if (even_if_closed && (move != Move::before_loss || !survey(instance, own, true, now)))
    return std::nullopt;
  if (any_eligible_in(step.preferred_nodes)) {
    restrict_to(step.preferred_nodes);
    may_stay = may_stay && step.preferred_here;
  } else if (may_stay && !step.preferred_nodes.empty() && (step.preferred_here || !balances)) {
    return std::nullopt;
  }

  const Placement placement = placement_of(instance, own, may_stay, now);
  PeerChoice choice = policy_ != nullptr ? ask_policy(placement) : PeerChoice{};
  if (choice.kind == PeerChoice::Kind::built_in) choice = method_->choose_peer(placement);
  if (choice.kind == PeerChoice::Kind::stay) return std::nullopt;
  return Destination{std::move(choice.peer), !may_stay || choice.kind == PeerChoice::Kind::move,
                     even_if_closed};
}

bool PeerChooser::survey(const LocalInstance& instance, const QueuePosition& own,
                         bool even_if_closed, TimePoint now) {
  const StepDefinition& step = instance.process->steps[instance.step];
  peers_.survey({instance.row.queue, instance.row.weight, step.id, even_if_closed}, own.run_seconds,
                now, nodes_);
  // A peer announces only the steps that its own pins allow it, but its pins may differ from these.
  if (!step.mandatory_nodes.empty()) restrict_to(step.mandatory_nodes);
  return std::ranges::any_of(nodes_, &CandidateNode::eligible);
}

bool PeerChooser::any_eligible_in(const runtime::NodeSet& set) const {
  return !set.empty() && std::ranges::any_of(nodes_, [&](const CandidateNode& node) {
    return node.eligible && set.contains(node.name, node.site);
  });
}

void PeerChooser::restrict_to(const runtime::NodeSet& set) {
  for (CandidateNode& node : nodes_)
    node.eligible = node.eligible && set.contains(node.name, node.site);
}

Placement PeerChooser::placement_of(const LocalInstance& instance, const QueuePosition& own,
                                    bool may_stay, TimePoint now) const {
  const store::Instance& row = instance.row;
  return {{row.id, row.process, instance.process->steps[instance.step].name, row.key, row.label,
           row.queue, row.weight, row.document_bytes, now - instance.queued_at, instance.moves},
          {settings_.node, settings_.site, may_stay, own.backlog, own.threads, own.run_seconds,
           own.node_weight, expected_wait(own)},
          nodes_,
          settings_.threshold,
          settings_.site_threshold};
}

PeerChoice PeerChooser::ask_policy(const Placement& placement) {
  PeerChoice choice;
  try {
    choice = policy_->choose_peer(placement);
  } catch (...) {
    faults_.report_exception();
  }
  if (choice.kind == PeerChoice::Kind::built_in) return choice;
  if (choice.kind == PeerChoice::Kind::stay || choice.peer == settings_.node)
    return {placement.here.eligible ? PeerChoice::Kind::stay : PeerChoice::Kind::built_in};
  const auto chosen = std::ranges::find(nodes_, choice.peer, &CandidateNode::name);
  if (chosen != nodes_.end() && chosen->eligible) return choice;
  faults_.report(fmt::format(
      "chose '{}' for step {} of process {}, but that {}; the built-in method chose instead",
      config::excerpt(choice.peer), placement.instance.step, placement.instance.process,
      chosen == nodes_.end() ? "is no running node" : "node may not take it"));
  return {};
}

}  // namespace covey::scheduler
