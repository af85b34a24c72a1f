#include "process/graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "base/hash.h"
#include "covey/scheduling.h"
#include "process/flow.h"
#include "store/store.h"

namespace covey::process {
namespace {

using std::chrono::milliseconds;

store::VersionId version_id_of(std::string_view graph) {
  std::uint64_t id = 0;
  for (const char byte : store::digest_of(graph).substr(0, 8))
    id = id << 8 | static_cast<std::uint8_t>(byte);
  return static_cast<store::VersionId>(id >> 11 | 1);
}

stored::Graph graph_of_list(const ProcessDefinition& process) {
  stored::Graph graph;
  for (const StepDefinition& step : process.steps) {
    stored::Graph::Node& node = *graph.add_nodes();
    node.set_step(step.name);
    node.set_next(graph.nodes_size());
    if (!step.service && !step.on_fault) continue;
    node.mutable_on_fault()->set_step(step.on_fault ? step.on_fault->name : "");
    node.mutable_on_fault()->set_continues(step.continue_after_fault);
  }
  return graph;
}

std::string encode_graph(const ProcessDefinition& process) {
  stored::Graph graph = process.flow ? process.flow->graph() : graph_of_list(process);
  graph.set_process(process.name);
  graph.set_queue(process.queue);
  graph.set_weight(process.weight);
  graph.set_recovery(static_cast<int>(process.recovery));
  graph.set_save_each_step(process.save_each_step);
  return graph.SerializeAsString();
}

std::string encode_steps(std::vector<StepDefinition> steps,
                         const std::vector<StepDefinition>& spare, const std::string& node) {
  steps.insert(steps.end(), spare.begin(), spare.end());
  stored::StepRecords records;
  records.set_node(node);
  std::set<std::string_view> seen;
  for (const StepDefinition& listed : steps) {
    for (const StepDefinition* step : {&listed, listed.on_fault.get()}) {
      if (step == nullptr || !step->service || !seen.insert(step->name).second) continue;
      stored::StepRecords::Step& out = *records.add_steps();
      out.set_name(step->name);
      out.set_command(step->command);
      out.set_service(step->service_name);
      if (!step->handler.url.empty()) {
        out.set_url(step->handler.url);
        out.set_content_type(step->handler.content_type);
        out.set_ca_file(step->handler.ca_file);
      }
      if (step->uses_signal()) {
        out.set_awaits(step->awaits);
        out.set_sends(step->sends);
        out.set_keeps_document(step->keeps_document);
      }
      out.set_timeout_ms(std::chrono::ceil<milliseconds>(step->timeout).count());
      out.set_retries(step->retries);
      out.set_retry_delay_ms(std::chrono::ceil<milliseconds>(step->retry_delay).count());
      out.set_mandatory_node(step->mandatory_nodes.text());
      out.set_preferred_node(step->preferred_nodes.text());
    }
  }
  return records.SerializeAsString();
}

void describe_activities(Graph& graph, const stored::Flow& flow) {
  int open_alls = 0;
  for (int node = 0; node < std::min<int>(flow.activities_size(), std::ssize(graph.nodes));
       ++node) {
    const Activity& activity = flow.activities(node);
    graph.nodes[node].label = activity.label();
    graph.nodes[node].in_branch = open_alls > 0;
    open_alls += activity.kind() == Activity::ALL ? 1 : activity.kind() == Activity::MERGE ? -1 : 0;
  }
}

}  // namespace

bool Graph::covers(const Graph& other) const {
  if (is_bpml || other.is_bpml) return id == other.id;
  const auto covers_node = [](const Node& own, const Node& theirs) {
    return own.step == theirs.step && own.next == theirs.next &&
           (!theirs.on_fault || own.on_fault == theirs.on_fault);
  };
  return std::tie(queue, weight, recovery, save_each_step) ==
             std::tie(other.queue, other.weight, other.recovery, other.save_each_step) &&
         std::ranges::equal(nodes, other.nodes, covers_node);
}

std::string Graph::misfit(const Position& position) const {
  const int step = own_step(position);
  if (!has(step)) return fmt::format("the process has no step {}", step + 1);
  if (position.ran.empty()) return {};
  // Version 1 of the store had only lists. Each step before the position must be in the history, in
  // order, and so must the present one if it has failed.
  auto next = position.ran.begin();
  for (int node = 0; node < position.step + (position.last_failed ? 1 : 0); ++node) {
    next = std::find(next, position.ran.end(), nodes[node].step);
    if (next == position.ran.end())
      return fmt::format("the process was edited after this instance ran step {}",
                         position.ran.back());
    ++next;
  }
  return {};
}

store::Version version_of(const ProcessDefinition& process, const std::string& node,
                          const std::vector<StepDefinition>& spare) {
  std::string graph = encode_graph(process);
  const store::VersionId id = version_id_of(graph);
  return {id, process.name, std::move(graph), encode_steps(process.steps, spare, node)};
}

Graph graph_of(const store::Version& version) {
  stored::Graph in;
  const auto within = [](int value, int low, int high) { return value >= low && value <= high; };
  bool sound = version_id_of(version.graph) == version.id && in.ParseFromString(version.graph) &&
               in.process() == version.process && within(in.queue(), 1, queue_count) &&
               within(in.weight(), 1, 9) &&
               within(in.recovery(), 0, static_cast<int>(store::Recovery::terminate));
  Graph graph{in.process(),
              {},
              in.queue(),
              in.weight(),
              static_cast<store::Recovery>(sound ? in.recovery() : 0),
              in.save_each_step(),
              version.id,
              in.has_flow()};
  for (const stored::Graph::Node& node : in.nodes()) {
    sound = sound && within(node.next(), 0, in.nodes_size());
    graph.nodes.push_back({node.step(), node.next()});
    if (node.has_on_fault())
      graph.nodes.back().on_fault = {node.on_fault().step(), node.on_fault().continues()};
  }
  describe_activities(graph, in.flow());
  if (sound) return graph;
  throw Error(fmt::format("version {} of process {} is damaged", version.number, version.process));
}

std::shared_ptr<const Flow> flow_of(const store::Version& version) {
  stored::Graph in;
  if (!in.ParseFromString(version.graph) || !in.has_flow()) return nullptr;
  return std::make_shared<const Flow>(std::move(in));
}

StepRecords step_records_of(const store::Version& version) {
  stored::StepRecords in;
  if (!in.ParseFromString(version.steps)) return {};
  StepRecords records{in.node()};
  for (const stored::StepRecords::Step& step : in.steps()) {
    records.steps.push_back(
        {.name = step.name(),
         .timeout = milliseconds(step.timeout_ms()),
         .retries = step.retries(),
         .retry_delay = milliseconds(step.retry_delay_ms()),
         .mandatory_nodes = runtime::NodeSet(step.mandatory_node()),
         .preferred_nodes = runtime::NodeSet(step.preferred_node()),
         .command = step.command(),
         .service_name = step.service(),
         .handler = {step.url(), step.url(), step.content_type(), step.ca_file()},
         .awaits = step.awaits(),
         .sends = step.sends(),
         .keeps_document = step.keeps_document()});
  }
  return records;
}

StepId step_id(std::string_view process, std::string_view step,
               const std::optional<Graph::OnFault>& on_fault) {
  return stable_hash(
      fmt::format("{}\n{}\n{}", process, step, on_fault ? "=" + on_fault->step : ""));
}

}  // namespace covey::process
