#include "agents/sql/query_digest.h"

#include <fmt/format.h>

#include "agents/sql/statement.h"
#include "store/store.h"

namespace covey::agents {

std::string query_digest(const AgentSettings& settings) {
  std::string text;
  for (const std::string_view token :
       sql_tokens(settings.get_jobs_sql, syntax_of(settings.database)))
    text += fmt::format("{} ", token);
  const bool gets_all_parameters = text.empty();
  for (const std::string& word : settings.get_jobs_command) text += fmt::format("{:?} ", word);
  for (const auto& [name, value] : settings.parameters) {
    if (gets_all_parameters || text.find(":" + name + " ") != std::string::npos) {
      text += fmt::format("\n{}={}", name, value);
    }
  }
  return store::digest_of(text);
}

}  // namespace covey::agents
