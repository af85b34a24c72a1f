#include "node/agent_control.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "agents/records.h"
#include "store/text.h"

namespace covey::node {
namespace {

using RequestKind = store::AgentRequest::Kind;

constexpr std::size_t max_letters_per_call = 1000;

void check_letter_key(const std::string& key) {
  if (key.size() > agents::max_key_bytes || !store::is_text(key)) {
    throw ConfigError(fmt::format("a key is UTF-8 text of up to {} bytes", agents::max_key_bytes));
  }
}

store::AgentRequest letters_request(RequestKind kind, const std::vector<std::string>& keys) {
  std::ranges::for_each(keys, check_letter_key);
  const std::set<std::string> distinct(keys.begin(), keys.end());
  return {kind, {}, 0, {distinct.begin(), distinct.end()}};
}

}  // namespace

std::vector<AgentStatus> AgentControl::status() const {
  return loop_.with_agents([](agents::Engine& engine) { return engine.status(); });
}

AgentStatus AgentControl::status(const std::string& id) const {
  return loop_.with_agents([&](agents::Engine& engine) { return engine.find(id).status(); });
}

store::AgentReply AgentControl::ask(const std::string& id, const store::AgentRequest& request) {
  loop_.with_agents([&](agents::Engine& engine) { engine.find(id); });
  store::AgentReply reply = store_.ask_agent(id, request);
  if (request.only_reads()) return reply;
  loop_.with_agents([&](agents::Engine& engine) { engine.find(id).changed(reply.row); });
  loop_.wake();
  return reply;
}

std::int64_t AgentControl::trigger(const std::string& id) {
  return ask(id, {RequestKind::trigger}).row.triggers;
}

void AgentControl::set_paused(const std::string& id, bool paused) {
  ask(id, {paused ? RequestKind::pause : RequestKind::resume});
}

std::vector<DeadLetter> AgentControl::dead_letters(const std::string& id, const std::string& after,
                                                   std::size_t limit) {
  check_letter_key(after);
  store::AgentReply reply =
      ask(id, {RequestKind::list_letters, after, std::min(limit, max_letters_per_call)});
  std::vector<DeadLetter> letters;
  letters.reserve(reply.letters.size());
  for (store::LetterRow& row : reply.letters) letters.push_back(agents::letter_of(std::move(row)));
  return letters;
}

std::int64_t AgentControl::replay(const std::string& id, const std::vector<std::string>& keys) {
  loop_.with_agents([&](agents::Engine& engine) { engine.find(id).check_replay(); });
  return ask(id, letters_request(RequestKind::replay, keys)).matched;
}

std::int64_t AgentControl::dismiss(const std::string& id, const std::vector<std::string>& keys) {
  return ask(id, letters_request(RequestKind::dismiss, keys)).matched;
}

}  // namespace covey::node
