#include "node/process_graphs.h"

#include <array>
#include <map>
#include <set>

#include "process/flow.h"
#include "process/graph.h"

namespace covey::node {
namespace {

/// By `process::Activity::Kind`.
constexpr std::array<const char*, 6> activity_kinds{"step", "assign", "choice",
                                                    "jump", "all",    "merge"};

std::vector<ProcessGraph::Edge> edges_in_flow(const process::Flow& flow, int node, int next) {
  const process::Activity& activity = flow.activity(node);
  std::vector<ProcessGraph::Edge> edges;
  for (const auto& option : activity.cases()) {
    edges.push_back({option.target(), "case",
                     (option.negative() ? "not " : "") + flow.rule(option.rule()).name()});
  }
  for (const int branch : activity.branches()) edges.push_back({branch, "branch"});
  // An `all` comes to its next node only through its branches.
  if (activity.branches().empty()) edges.push_back({next, "next"});
  return edges;
}

void add_flow(ProcessGraph& shown, const process::Graph& graph, const process::Flow& flow) {
  std::set<int> entered;
  for (int node = 0; graph.has(node); ++node) {
    const process::Activity& activity = flow.activity(node);
    const process::Graph::Node& own = graph.nodes[node];
    ProcessGraph::Activity& added = shown.activities.emplace_back(
        ProcessGraph::Activity{activity_kinds.at(activity.kind()), own.title(), own.step,
                               activity.line(), edges_in_flow(flow, node, own.next)});
    for (int scope = activity.scope(); scope != 0 && entered.insert(scope).second;
         scope = flow.scope(scope).outer()) {
      for (const auto& handler : flow.scope(scope).handlers())
        added.edges.push_back({handler.target(), "fault", handler.code()});
    }
  }
}

/// Each on-fault step becomes an activity after the listed ones. Returns their indexes, by the
/// steps whose faults they handle.
std::map<int, int> add_list(ProcessGraph& shown, const process::Graph& graph) {
  std::map<int, int> handlers;
  int end = static_cast<int>(graph.nodes.size());
  for (int node = 0; graph.has(node); ++node) {
    const auto& on_fault = graph.nodes[node].on_fault;
    if (on_fault && !on_fault->step.empty()) handlers[node] = end++;
  }
  const auto after = [&](int node) {
    return graph.has(graph.nodes[node].next) ? graph.nodes[node].next : end;
  };
  shown.activities.resize(end);
  for (int node = 0; graph.has(node); ++node) {
    const process::Graph::Node& own = graph.nodes[node];
    ProcessGraph::Activity& step = shown.activities[node] = {"step", own.step, own.step};
    step.edges.push_back({after(node), "next"});
    if (!handlers.contains(node)) continue;
    step.edges.push_back({handlers[node], "fault"});
    ProcessGraph::Activity& handler = shown.activities[handlers[node]];
    handler = {"fault step", own.on_fault->step, own.on_fault->step};
    if (own.on_fault->continues) handler.edges.push_back({after(node), "next"});
  }
  return handlers;
}

void add_places(std::vector<int>& places, const process::Position& position) {
  const std::size_t before = places.size();
  if (position.within == 0) {
    for (const process::Position& branch : position.branches) {
      if (!branch.ended) add_places(places, branch);
    }
  }
  if (places.size() == before) places.push_back(process::own_step(position));
}

}  // namespace

ProcessGraph describe_graph(const store::Version& version, const process::Position* position) {
  const process::Graph graph = process::graph_of(version);
  ProcessGraph shown{version.process, version.number};
  std::map<int, int> handlers;
  if (const auto flow = process::flow_of(version)) {
    add_flow(shown, graph, *flow);
  } else {
    handlers = add_list(shown, graph);
  }
  if (position == nullptr) return shown;
  add_places(shown.places, *position);
  for (int& place : shown.places) {
    if (position->in_fault && handlers.contains(place)) {
      place = handlers[place];
    } else if (place == std::ssize(graph.nodes)) {
      place = static_cast<int>(shown.activities.size());
    } else if (!graph.has(place)) {
      place = -1;
    }
  }
  std::erase(shown.places, -1);
  return shown;
}

}  // namespace covey::node
