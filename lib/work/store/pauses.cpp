#include "store/pauses.h"

#include <fmt/core.h>

#include "store/cluster_settings.h"

namespace covey {

std::string_view to_string(PauseKind kind) {
  constexpr std::array<std::string_view, pause_kinds.size()> names{"queue", "process", "limit",
                                                                   "intake", "schedule"};
  return names.at(static_cast<std::size_t>(kind));
}

namespace store {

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

WallTime paused_until(const ClusterSettings& settings, PauseKind kind, const std::string& name) {
  const auto found = settings.find(pause_setting(kind, name));
  return found == settings.end() ? 0 : std::stoll(found->second);
}

bool is_paused(const ClusterSettings& settings, PauseKind kind, const std::string& name,
               WallTime now) {
  return paused_until(settings, kind, name) > now;
}

void set_pause(ClusterSettings& settings, const StoredPause& pause) {
  std::string name = pause_setting(pause.kind, pause.name);
  if (!pause.node.empty()) {
    name += "@" + pause.node;
  } else if (pause.kind == PauseKind::queue) {
    std::erase_if(settings, [&](const auto& each) { return each.first.starts_with(name + "@"); });
  }
  settings.erase(name);
  if (pause.until != 0) settings[name] = std::to_string(pause.until);
}

}  // namespace store
}  // namespace covey
