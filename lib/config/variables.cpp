#include "config/variables.h"

#include <fmt/core.h>

#include <cstdlib>

#include "config/text.h"
#include "covey/error.h"

namespace covey::config {
namespace {

constexpr int max_variable_depth = 8;

void expand_into(Expansion& result, std::string_view text, const Variables& variables, int depth);

void expand_file(Expansion& result, std::string_view written, const Variables& variables,
                 int depth) {
  Expansion path;
  expand_into(path, trim(written), variables, depth + 1);
  if (!path.unset.empty()) {
    if (result.unset.empty()) result.unset = path.unset;
    return;
  }
  // Only a regular file is accepted, because a value may be filled more than once, and a pipe or a
  // terminal cannot be read twice.
  std::error_code absent;
  if (const auto status = std::filesystem::status(path.text, absent);
      exists(status) && !is_regular_file(status)) {
    throw ConfigError(excerpt(path.text) + " is not a regular file");
  }
  result.text += trim(read_text_file(path.text, max_stack_bytes));
}

void expand_one(Expansion& result, std::string_view body, const Variables& variables, int depth) {
  constexpr std::string_view file_mark = "file:";
  if (body.starts_with(file_mark)) {
    return expand_file(result, body.substr(file_mark.size()), variables, depth);
  }
  const std::size_t colon = body.find(':');
  for (const std::string& name : split(body.substr(0, colon), ",")) {
    if (const auto value = find_variable(name, variables)) {
      result.text += *value;
      return;
    }
  }
  if (colon != std::string_view::npos) {
    expand_into(result, trim(body.substr(colon + 1)), variables, depth + 1);
  } else if (result.unset.empty()) {
    result.unset = fmt::format("${{{}}}", excerpt(body));
  }
}

void expand_into(Expansion& result, std::string_view text, const Variables& variables, int depth) {
  if (depth > max_variable_depth) {
    throw ConfigError(fmt::format("variables are nested over {} deep", max_variable_depth));
  }
  for (std::size_t start; (start = text.find("${")) != std::string_view::npos;) {
    if (start > 0 && text[start - 1] == '$') {
      result.text.append(text.substr(0, start)).append("{");
      text.remove_prefix(start + 2);
      continue;
    }
    const std::size_t end = variable_end(text, start);
    if (end == std::string_view::npos) throw ConfigError("a variable lacks its closing '}'");
    result.text += text.substr(0, start);
    expand_one(result, text.substr(start + 2, end - start - 3), variables, depth);
    if (result.text.size() > max_stack_bytes) {
      throw ConfigError(fmt::format("variables make it longer than {} bytes", max_stack_bytes));
    }
    text.remove_prefix(end);
  }
  result.text += text;
}

}  // namespace

std::optional<std::string> find_variable(const std::string& name, const Variables& variables) {
  if (const auto found = variables.find(name); found != variables.end()) return found->second;
  // JBoss servers write ${env.NAME} for the environment's NAME.
  const char* value = std::getenv(name.c_str() + (name.starts_with("env.") ? 4 : 0));
  return value ? std::optional<std::string>(value) : std::nullopt;
}

std::size_t variable_end(std::string_view text, std::size_t start) {
  std::size_t depth = 0;
  for (std::size_t at = start; at < text.size(); ++at) {
    if (text.substr(at).starts_with("${")) ++depth;
    if (text[at] == '}' && --depth == 0) return at + 1;
  }
  return std::string_view::npos;
}

Expansion expand_variables(std::string_view text, const Variables& variables) {
  Expansion result;
  expand_into(result, text, variables, 0);
  return result;
}

}  // namespace covey::config
