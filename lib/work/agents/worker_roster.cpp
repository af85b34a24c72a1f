#include "agents/worker_roster.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"

namespace covey::agents {
namespace {

/// This matters only if a report is lost.
constexpr Duration report_interval = std::chrono::seconds(2);

}  // namespace

void WorkerRoster::publish(WorkerReport own, const std::vector<std::string>& members) {
  const auto known = reports_.find(self_);
  if (known != reports_.end() && known->second == own && host_.now() < next_send_) return;
  next_send_ = host_.now() + report_interval;
  const std::string message = encode({}, own);
  for (const std::string& member : members) {
    if (member != self_) host_.send(runtime::Topic::agents, member, message);
  }
  receive(self_, std::move(own));
}

void WorkerRoster::receive(const std::string& from, WorkerReport report) {
  const auto [known, added] = reports_.try_emplace(from);
  changed_ |= added || known->second != report;
  known->second = std::move(report);
}

void WorkerRoster::on_view(const std::vector<std::string>& members) {
  std::erase_if(reports_, [&](const auto& entry) {
    return entry.first != self_ && std::ranges::count(members, entry.first) == 0;
  });
  next_send_ = {};
  changed_ = true;
}

std::string WorkerRoster::refusal(const std::string& agent) const {
  std::map<std::string, std::vector<std::string>> nodes_by_reason;
  for (const auto& [node, report] : reports_) {
    const auto entry = report.refusals.find(agent);
    if (entry == report.refusals.end()) continue;
    if (entry->second.empty()) return {};
    nodes_by_reason[entry->second].push_back(node);
  }
  std::vector<std::string> parts;
  parts.reserve(nodes_by_reason.size());
  for (const auto& [reason, nodes] : nodes_by_reason)
    parts.push_back(fmt::format("{}: {}", config::join(nodes), reason));
  return config::join(parts, "; ");
}

std::string WorkerRoster::trouble(const std::string& agent) const {
  std::string found;
  for (const auto& [node, report] : reports_) {
    const auto entry = report.refusals.find(agent);
    if (entry == report.refusals.end() || !entry->second.empty()) continue;
    if (!report.troubles.contains(agent)) return {};
    const std::string& text = report.troubles.at(agent);
    found = text.starts_with(node + " ") ? text : fmt::format("{}: {}", node, text);
  }
  return found;
}

bool WorkerRoster::has_workers(const std::string& agent) const {
  return std::ranges::any_of(
      reports_, [&](const auto& entry) { return entry.second.refusals.contains(agent); });
}

std::vector<runtime::LiveNode> WorkerRoster::nodes() const {
  std::vector<runtime::LiveNode> live;
  live.reserve(reports_.size());
  for (const auto& [node, report] : reports_) live.push_back({node, report.site});
  return live;
}

std::map<std::string, std::vector<std::string>> WorkerRoster::nodes_by_agent() const {
  std::map<std::string, std::vector<std::string>> found;
  for (const auto& [node, report] : reports_) {
    for (const auto& [agent, refusal] : report.refusals) found[agent].push_back(node);
  }
  return found;
}

}  // namespace covey::agents
