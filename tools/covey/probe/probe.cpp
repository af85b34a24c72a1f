#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/limits.h"
#include "channel/layers.h"
#include "command.h"
#include "config/text.h"
#include "coordination/group.h"
#include "descriptor_limit.h"
#include "member/events.h"
#include "probe/findings.h"

namespace covey::tool::probe {
namespace {

using ProbeJson = nlohmann::ordered_json;

std::vector<MemberId> by_name(const Census& census) {
  std::vector<MemberId> ids;
  ids.reserve(census.members.size());
  for (const auto& [id, member] : census.members) ids.push_back(id);
  std::ranges::stable_sort(ids, {}, [&](MemberId id) { return name_of(census, id); });
  return ids;
}

std::string place_of(const Endpoint& endpoint) {
  return endpoint.empty() ? "tunnel" : endpoint.to_string();
}

void describe_report(const Census& census, const wire::ProbeReport& report, ProbeJson& out) {
  out["version"] = report.version();
  out["view"] = {{"id", report.view_number()},
                 {"creator", name_of(census, view_of(report).creator)}};
  if (report.view_number() == 0) out["view"] = nullptr;
  out["leader"] = nullptr;
  if (report.leader() != 0) out["leader"] = name_of(census, MemberId{report.leader()});
  out["behind"] = report.behind();
  std::vector<std::string> layers;
  for (const auto& layer : report.layers()) {
    layers.push_back(layer.settings().empty()
                         ? layer.name()
                         : fmt::format("{}({})", layer.name(), layer.settings()));
  }
  out["stack"] = config::join(layers, ":");
  out["windows"] = ProbeJson::array();
  for (const auto& window : report.windows()) {
    out["windows"].push_back({{"to", name_of(census, MemberId{window.member()})},
                              {"kind", window.multicasts() ? "multicast" : "unicast"},
                              {"fork", window.fork()},
                              {"unconfirmed_bytes", window.unconfirmed_bytes()},
                              {"blocked_ms", window.blocking_ms()}});
  }
  for (const auto& counter : report.counters()) out["counters"][counter.name()] = counter.value();
}

void print_census_json(const Census& census, const std::vector<Finding>& findings) {
  ProbeJson all;
  for (const char* list : {"members", "views", "findings"}) all[list] = ProbeJson::array();
  for (const MemberId id : by_name(census)) {
    const Surveyed& member = census.members.at(id);
    ProbeJson one{{"name", name_of(census, id)},
                  {"endpoint", place_of(member.endpoint)},
                  {"answered", member.report.has_value()}};
    if (member.report) describe_report(census, *member.report, one);
    all["members"].push_back(std::move(one));
  }
  for (const auto& [id, members] : census.views) {
    ProbeJson view{{"id", id.number}, {"creator", name_of(census, id.creator)}};
    for (const MemberId member : members) view["members"].push_back(name_of(census, member));
    all["views"].push_back(std::move(view));
  }
  for (const auto& [problem, text] : findings) {
    all["findings"].push_back({{"verdict", problem ? "problem" : "warning"}, {"text", text}});
  }
  fmt::print("{}\n", all.dump(-1, ' ', false, ProbeJson::error_handler_t::replace));
}

void print_census_row(const std::array<std::string, 7>& cells) {
  fmt::print("{:<19} {:<22} {:<8} {:>6} {:>8} {:>12}  {}\n", readable(cells[0]), cells[1],
             readable(cells[2]), cells[3], cells[4], cells[5], readable(cells[6]));
}

void print_census(const Census& census, const std::vector<Finding>& findings, bool with_counters) {
  if (!census.members.empty())
    print_census_row({"MEMBER", "ENDPOINT", "RELEASE", "VIEW", "MEMBERS", "UNCONFIRMED", "LEADER"});
  for (const MemberId id : by_name(census)) {
    const auto& [name, endpoint, report, alive] = census.members.at(id);
    if (!report) {
      print_census_row({name_of(census, id), place_of(endpoint), "?", "?", "?", "?", "?"});
      continue;
    }
    std::uint64_t unconfirmed = 0;
    for (const auto& window : report->windows())
      unconfirmed = std::max(unconfirmed, window.unconfirmed_bytes());
    const auto view = census.views.find(view_of(*report));
    print_census_row(
        {name, place_of(endpoint), report->version(), std::to_string(report->view_number()),
         std::to_string(view != census.views.end() ? view->second.size() : 0),
         std::to_string(unconfirmed),
         report->leader() != 0 ? name_of(census, MemberId{report->leader()}) : "none"});
    for (const auto& counter : report->counters()) {
      if (with_counters && counter.value() != 0)
        fmt::print("  {} {}\n", readable(counter.name()), counter.value());
    }
  }
  for (const auto& [problem, text] : findings)
    fmt::print("{}: {}\n", problem ? "PROBLEM" : "note", readable(text));
}

class ProbeCommand final : public Command {
 public:
  std::vector<Option> options() override {
    return {{"--stack", &stack_, "The group's stack, with its keys"},
            {"--cluster", &cluster_, "The group to ask"},
            {"--name", &name_, "Not used, as the probe joins no view"},
            {"--wait", &wait_, "How long to search for members"},
            {"--counters", &counters_, "Show each member's counters too"},
            {"--json", &json_, "Print all that the members say, as JSON"},
            {"-D", &variables_, "Set a ${name} of the stack"}};
  }

  int run() override {
    raise_descriptor_limit(2 * limits::members);
    const Duration wait =
        std::max<Duration>(parse_time_option("--wait", wait_), std::chrono::milliseconds(200));
    const Census census =
        take_census(resolve_stack(stack_, builtin_registry(), variables_), cluster_, wait);
    const std::vector<Finding> findings = judge(census);
    json_ ? print_census_json(census, findings) : print_census(census, findings, counters_);
    return std::ranges::any_of(findings, &Finding::problem) ? 1 : 0;
  }

 private:
  std::string stack_ = "udp";
  std::string cluster_ = "covey";
  std::string name_;
  std::string wait_ = "1s";
  bool counters_ = false;
  bool json_ = false;
  Defines variables_;
};

const Registered<ProbeCommand> probe_command(
    "probe", "Ask a group's members for their views, stacks, windows and counters");

}  // namespace
}  // namespace covey::tool::probe
