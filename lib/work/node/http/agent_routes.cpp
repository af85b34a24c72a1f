#include <algorithm>
#include <nlohmann/json.hpp>

#include "http/routes.h"

namespace covey::http {
namespace {

constexpr std::int64_t most_dead_letters = 1000;

Json time_or_null(const std::optional<AgentStatus::WallTime>& time) {
  return time ? Json(time->time_since_epoch() / std::chrono::milliseconds(1)) : Json();
}

Json agent_json(const AgentStatus& agent) {
  const auto seconds = [](Duration time) { return std::chrono::duration<double>(time).count(); };
  return {{"id", agent.id},
          {"queue", agent.queue},
          {"state", agent.state},
          {"paused", agent.state == "paused"},
          {"holder", agent.holder},
          {"error", agent.error},
          {"throttled", agent.throttled},
          {"passes", agent.passes},
          {"triggers", agent.triggers},
          {"served", agent.served},
          {"faulted", agent.faulted},
          {"done", agent.done},
          {"pending", agent.pending},
          {"failed", agent.failed},
          {"dead_letters", agent.dead_letters},
          {"done_here", agent.done_here},
          {"rate", agent.rate},
          {"current_rate", agent.current_rate},
          {"stale", agent.stale},
          {"last_key", agent.last_key},
          {"last_fetch", time_or_null(agent.last_fetch)},
          {"next_trigger", time_or_null(agent.next_trigger)},
          {"bottleneck", agent.bottleneck},
          {"seconds",
           {{"fetching", seconds(agent.fetching)},
            {"posting", seconds(agent.posting)},
            {"executing", seconds(agent.executing)}}}};
}

Response list_agents(const Agents& agents) {
  Json all = Json::array();
  for (const AgentStatus& agent : agents.status()) all.push_back(agent_json(agent));
  return json_response(Json::object({{"agents", std::move(all)}}));
}

Response list_dead_letters(Agents& agents, const Request& request) {
  const auto limit = request.integer("limit", 1, most_dead_letters).value_or(100);
  Json letters = Json::array();
  for (const DeadLetter& letter :
       agents.dead_letters(request.subject, request.text("after").value_or(""), limit)) {
    letters.push_back({{"key", letter.job.key},
                       {"data_bytes", letter.job.data.size()},
                       {"attempts", letter.job.attempt},
                       {"error", letter.error},
                       {"node", letter.node},
                       {"time", time_or_null(letter.time)}});
  }
  return json_response(Json::object({{"dead_letters", std::move(letters)}}));
}

/// Returns the keys of the dead letters that the request names, or none for all.
std::vector<std::string> chosen_keys(const Request& request) {
  const Json body = request.object({"keys", "all"});
  const Json keys = body.value("keys", Json::array());
  const bool texts =
      keys.is_array() && std::ranges::all_of(keys, [](const Json& key) { return key.is_string(); });
  if (!texts || keys.empty() != (body.value("all", Json()) == true)) {
    throw ConfigError(R"(give either "keys", an array of strings, or "all": true)");
  }
  return keys.get<std::vector<std::string>>();
}

Response replay_dead_letters(Agents& agents, const Request& request) {
  const std::int64_t count = agents.replay(request.subject, chosen_keys(request));
  return json_response(Json::object({{"replayed", count}}));
}

Response dismiss_dead_letters(Agents& agents, const Request& request) {
  const std::int64_t count = agents.dismiss(request.subject, chosen_keys(request));
  return json_response(Json::object({{"dismissed", count}}));
}

}  // namespace

void add_agent_routes(Routes& routes, Node& node) {
  Agents& agents = node.agents();
  routes.push_back({"GET", "/api/v1/agents", [&](const Request&) { return list_agents(agents); }});
  routes.push_back({"GET", "/api/v1/agents/*", [&](const Request& request) {
                      return json_response(agent_json(agents.status(request.subject)));
                    }});
  routes.push_back({"POST", "/api/v1/agents/*/trigger", [&](const Request& request) {
                      const std::int64_t ticket = agents.trigger(request.subject);
                      return json_response({{"id", request.subject}, {"ticket", ticket}}, 202);
                    }});
  for (const bool paused : {true, false}) {
    const auto pause = [&agents, paused](const Request& request) {
      agents.set_paused(request.subject, paused);
      return json_response(agent_json(agents.status(request.subject)));
    };
    routes.push_back(
        {"POST", paused ? "/api/v1/agents/*/pause" : "/api/v1/agents/*/resume", pause});
  }
  routes.push_back({"GET",
                    "/api/v1/agents/*/dead-letters",
                    [&](const Request& request) { return list_dead_letters(agents, request); },
                    {"after", "limit"}});
  routes.push_back({"POST", "/api/v1/agents/*/replay",
                    [&](const Request& request) { return replay_dead_letters(agents, request); }});
  routes.push_back({"POST", "/api/v1/agents/*/dismiss",
                    [&](const Request& request) { return dismiss_dead_letters(agents, request); }});
}

}  // namespace covey::http
