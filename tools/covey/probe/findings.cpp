#include "probe/findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "config/text.h"

namespace covey::tool::probe {
namespace {

/// The members that have each value of something.
using Holders = std::map<std::string, std::vector<MemberId>>;

constexpr std::size_t max_names_in_finding = 5;
constexpr std::uint64_t noteworthy_blocking_ms = 1000;

class Judge {
 public:
  explicit Judge(const Census& census) : census_(census) {}

  std::vector<Finding> run() {
    for (const auto& [id, member] : census_.members) {
      member.report ? gather(id, *member.report) : note_silence(id, member);
    }
    add_views();
    if (views_.size() == 1) add_difference(true, "the members name different leaders", leaders_);
    for (const auto& [receiver, senders] : blocked_) add_blocker(receiver, senders);
    add_difference(false, "the releases differ", versions_);
    add_difference(false, "the layers differ", stacks_);
    for (const auto& [name, values] : settings_) add_difference(false, name + " differs", values);
    std::ranges::stable_partition(findings_, &Finding::problem);
    return std::move(findings_);
  }

 private:
  void gather(MemberId id, const wire::ProbeReport& report) {
    versions_[report.version()].push_back(id);
    gather_layers(id, report);
    if (report.view_number() == 0) {
      return add(false, name_of(census_, id) + " is still joining");
    }
    views_[view_of(report)].push_back(id);
    leaders_[report.leader() != 0 ? name_of(census_, MemberId{report.leader()}) : "none"].push_back(
        id);
    if (report.behind()) add(false, name_of(census_, id) + " is behind with its callbacks");
    for (const wire::ProbeReport::Window& window : report.windows()) {
      if (window.blocking_ms() < noteworthy_blocking_ms) continue;
      Blocked& blocked = blocked_[{MemberId{window.member()}, window.fork()}];
      blocked.senders.insert(id);
      blocked.longest_ms = std::max(blocked.longest_ms, window.blocking_ms());
    }
  }

  void gather_layers(MemberId id, const wire::ProbeReport& report) {
    std::vector<std::string> names;
    for (const wire::ProbeReport::Layer& layer : report.layers()) {
      names.push_back(layer.name());
      for (const std::string& setting : config::split(layer.settings(), ";")) {
        const std::size_t equals = setting.find('=');
        const std::string name = setting.substr(0, equals);
        // These are meant to differ.
        if (name == "bind_port" || name == "start_port" || name == "external_port") continue;
        settings_[layer.name() + "." + name][setting.substr(equals + 1)].push_back(id);
      }
    }
    stacks_[config::join(names, ":")].push_back(id);
  }

  void note_silence(MemberId id, const Surveyed& member) {
    const std::string name = name_of(census_, id);
    if (member.answers_discovery)
      return add(false, name + " is alive but gives no report, as is so in release 0.1");
    add(true, name + " is in a view, but does not answer: it is frozen, dead or cut off from here");
  }

  struct Blocked {
    std::set<MemberId> senders;
    std::uint64_t longest_ms = 0;
  };

  void add_blocker(const std::pair<MemberId, std::string>& receiver, const Blocked& blocked) {
    add(true, fmt::format(
                  "{} holds up {}: its application has taken no messages{} for {} s",
                  name_of(census_, receiver.first),
                  list({blocked.senders.begin(), blocked.senders.end()}),
                  receiver.second.empty() ? "" : " on the fork " + config::excerpt(receiver.second),
                  blocked.longest_ms / 1000));
  }

  void add_views() {
    Holders described;
    for (const auto& [id, holders] : views_) {
      const auto view = census_.views.find(id);
      described[fmt::format("view {} of {} [{}]", id.number, name_of(census_, id.creator),
                            view != census_.views.end() ? list(view->second) : "?")] = holders;
    }
    add_difference(true, "the members hold different views", described);
  }

  void add_difference(bool problem, const std::string& subject, const Holders& holders) {
    if (holders.size() < 2) return;
    std::vector<std::string> parts;
    for (const auto& [value, members] : holders)
      parts.push_back(fmt::format("{} at {}", value, list(members)));
    add(problem, subject + ": " + config::join(parts, "; "));
  }

  std::string list(const std::vector<MemberId>& members) const {
    std::vector<std::string> names;
    names.reserve(members.size());
    for (const MemberId member : members) names.push_back(name_of(census_, member));
    std::ranges::sort(names);
    if (names.size() <= max_names_in_finding) return config::join(names);
    names.resize(max_names_in_finding);
    return fmt::format("{} and {} more", config::join(names), members.size() - names.size());
  }

  void add(bool problem, std::string text) { findings_.push_back({problem, std::move(text)}); }

  const Census& census_;
  std::map<ViewId, std::vector<MemberId>> views_;
  Holders leaders_, versions_, stacks_;
  std::map<std::string, Holders> settings_;
  std::map<std::pair<MemberId, std::string>, Blocked> blocked_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> judge(const Census& census) {
  if (!census.members.empty()) return Judge(census).run();
  return {{true,
           census.unreadable_frames
               ? "members of this cluster were heard, but none answered; check that the stack has "
                 "their ENCRYPT and AUTH, and their keys"
               : "no member answered; check the cluster's name and the keys, or run covey doctor"}};
}

std::string name_of(const Census& census, MemberId member) {
  const auto found = census.members.find(member);
  if (found != census.members.end() && !found->second.name.empty()) return found->second.name;
  return fmt::format("#{:016x}", static_cast<std::uint64_t>(member));
}

}  // namespace covey::tool::probe
