#include "store/pauses.h"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "store/cluster_settings.h"

namespace covey {

std::string_view to_string(PauseKind kind) {
  constexpr std::array<std::string_view, pause_kinds.size()> names{"queue", "process", "limit",
                                                                   "intake", "schedule"};
  return names.at(static_cast<std::size_t>(kind));
}

namespace store {
namespace {

constexpr const char* paused_times_prefix = "pausedTimes/";
constexpr std::size_t most_paused_times = 20;

void record_paused_time(ClusterSettings& settings, const StoredPause& pause) {
  PausedTimes times = paused_times(settings, pause.name);
  if (pause.until != 0 && times.size() == most_paused_times) times.erase(times.begin());
  std::string text;
  for (const auto& [start, end] : times)
    text += fmt::format("{} {} ", start, std::min(end, pause.given));
  if (pause.until != 0) text += fmt::format("{} {}", pause.given, pause.until);
  settings[paused_times_prefix + pause.name] = text;
}

}  // namespace

std::string pause_setting(PauseKind kind, const std::string& name) {
  return fmt::format("pause/{}/{}", to_string(kind), name);
}

// A queue's name is a digit, so only there does an @ begin a node's name.
std::vector<StoredPause> pauses_in(const ClusterSettings& settings, WallTime now) {
  std::vector<StoredPause> pauses;
  for (const PauseKind kind : pause_kinds) {
    for (const auto& [name, until] : settings_under(settings, pause_setting(kind, ""))) {
      const std::size_t at = kind == PauseKind::queue ? name.find('@') : name.npos;
      const StoredPause pause{kind, name.substr(0, at), at == name.npos ? "" : name.substr(at + 1),
                              std::stoll(until)};
      if (pause.until > now) pauses.push_back(pause);
    }
  }
  return pauses;
}

PausedTimes paused_times(const ClusterSettings& settings, const std::string& schedule) {
  const auto found = settings.find(paused_times_prefix + schedule);
  std::istringstream in(found == settings.end() ? "" : found->second);
  PausedTimes times;
  for (WallTime start = 0, end = 0; in >> start >> end;) times.emplace_back(start, end);
  return times;
}

bool is_paused(const ClusterSettings& settings, PauseKind kind, const std::string& name,
               WallTime now) {
  const auto found = settings.find(pause_setting(kind, name));
  return found != settings.end() && std::stoll(found->second) > now;
}

void set_pause(ClusterSettings& settings, const StoredPause& pause) {
  std::string name = pause_setting(pause.kind, pause.name);
  if (!pause.node.empty()) {
    name += "@" + pause.node;
  } else if (pause.kind == PauseKind::queue) {
    std::erase_if(settings, [&](const auto& each) { return each.first.starts_with(name + "@"); });
  }
  if (pause.kind == PauseKind::schedule) record_paused_time(settings, pause);
  settings.erase(name);
  if (pause.until != 0) settings[name] = std::to_string(pause.until);
}

}  // namespace store
}  // namespace covey
