#include "agents/ids.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <optional>

#include "config/settings.h"
#include "config/text.h"
#include "covey/error.h"

namespace covey::agents {
namespace {

constexpr std::size_t max_agents = 1000;
constexpr std::size_t max_name_length = 100;
constexpr std::string_view agent_prefix = "agent.";
constexpr std::string_view service_suffix = ".service";
constexpr const char* id_rule =
    "an agent's id is up to 100 letters, digits, _ and -, with single dots between them";

bool is_agent_id(std::string_view id) {
  return is_plain_name(id, "_-.") && !id.starts_with('.') && !id.ends_with('.') &&
         id.find("..") == id.npos;
}

/// Returns the id of the agent whose work the key gives, if it does. `rest` follows `agent.`.
std::optional<std::string> defined_id(const std::string& rest) {
  const std::size_t end = std::min(rest.find(".getJobs."), rest.find(".executeJob."));
  if (end != rest.npos) return rest.substr(0, end);
  if (!rest.ends_with(service_suffix)) return std::nullopt;
  std::string id = rest.substr(0, rest.size() - service_suffix.size());
  if (id.ends_with(".parameter") || id.ends_with(".env")) return std::nullopt;
  return id;
}

/// Returns the longest id that `rest` begins with, or an empty text.
std::string owner_of_key(const std::string& rest, const std::set<std::string>& ids) {
  for (auto dot = rest.rfind('.'); dot != rest.npos && dot > 0; dot = rest.rfind('.', dot - 1)) {
    if (ids.contains(rest.substr(0, dot))) return rest.substr(0, dot);
  }
  return {};
}

/// Returns why a key that belongs to no agent is wrong.
std::string explain_stray_key(const std::string& rest, const std::set<std::string>& ids) {
  const std::string id = rest.substr(0, rest.rfind('.'));
  if (!is_agent_id(id)) return id_rule;
  const std::string meant = config::closest(id, {ids.begin(), ids.end()});
  if (!meant.empty()) return fmt::format("there is no agent {}; did you mean {}?", id, meant);
  return "it belongs to no agent; an agent needs agent.ID.getJobs.sql or agent.ID.getJobs.command";
}

}  // namespace

bool is_plain_name(std::string_view name, std::string_view marks) {
  return !name.empty() && name.size() <= max_name_length && std::ranges::all_of(name, [&](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || marks.find(c) != marks.npos;
  });
}

std::set<std::string> read_agent_ids(config::Settings& settings,
                                     const std::map<std::string, Agent>& code) {
  const std::vector<std::string> keys = settings.keys(std::string(agent_prefix));
  std::set<std::string> ids;
  std::set<std::string> services;
  for (const std::string& key : keys) {
    const std::optional<std::string> id = defined_id(key.substr(agent_prefix.size()));
    if (!id) continue;
    if (!is_agent_id(*id)) {
      settings.reject(key, id_rule);
    } else if (ids.insert(*id); ids.size() > max_agents) {
      settings.reject(key, fmt::format("a node has at most {} agents", max_agents));
      return ids;
    } else if (key.ends_with(service_suffix)) {
      services.emplace(config::trim(settings.text(key)));
    }
  }
  std::set<std::string> known = ids;
  for (const auto& [id, agent] : code) {
    if (!is_agent_id(id)) throw ConfigError(fmt::format("'{}' is wrong: {}", id, id_rule));
    known.insert(id);
    if (!services.contains(id)) ids.insert(id);
  }
  for (const std::string& key : keys) {
    const std::string rest = key.substr(agent_prefix.size());
    if (const std::string owner = owner_of_key(rest, known); !owner.empty()) {
      ids.insert(owner);
    } else if (rest.find('.') != rest.npos) {
      settings.reject(key, explain_stray_key(rest, known));
    }
  }
  return ids;
}

}  // namespace covey::agents
