#include "config/variables.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <cstdlib>

#include "config/text.h"
#include "covey/error.h"

namespace covey::config {
namespace {

constexpr int max_variable_depth = 8;

void expand_into(Expansion& result, std::string_view text, const VariableLookup& lookup, int depth);

void expand_file(Expansion& result, std::string_view written, const VariableLookup& lookup,
                 int depth) {
  Expansion path;
  expand_into(path, trim(written), lookup, depth + 1);
  result.files.merge(path.files);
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
  result.files.insert(path.text);
}

/// The offset of the colon before the default. A name may hold variables with colons of their own.
std::size_t default_mark(std::string_view body) {
  for (std::size_t at = 0; at < body.size();) {
    if (body[at] == ':') return at;
    at = body.substr(at).starts_with("${") ? variable_end(body, at) : at + 1;
  }
  return std::string_view::npos;
}

void expand_one(Expansion& result, std::string_view body, const VariableLookup& lookup, int depth) {
  constexpr std::string_view file_mark = "file:";
  if (body.starts_with(file_mark)) {
    return expand_file(result, body.substr(file_mark.size()), lookup, depth);
  }
  // Java's separators of folders and of paths.
  if (body == "/" || body == ":") {
    result.text += body;
    return;
  }
  const std::size_t colon = default_mark(body);
  Expansion names;
  expand_into(names, body.substr(0, colon), lookup, depth + (body.find("${") < colon ? 1 : 0));
  result.files.merge(names.files);
  if (!names.unset.empty()) {
    if (result.unset.empty()) result.unset = names.unset;
    return;
  }
  for (const std::string& name : split(names.text, ",")) {
    if (const auto value = lookup(name)) {
      result.text += *value;
      return;
    }
  }
  if (colon != std::string_view::npos) {
    expand_into(result, trim(body.substr(colon + 1)), lookup, depth + 1);
  } else if (result.unset.empty()) {
    result.unset = fmt::format("${{{}}}", excerpt(names.text));
  }
}

void expand_into(Expansion& result, std::string_view text, const VariableLookup& lookup,
                 int depth) {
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
    expand_one(result, text.substr(start + 2, end - start - 3), lookup, depth);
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
  return expand_with(text, [&](const std::string& name) { return find_variable(name, variables); });
}

Expansion expand_with(std::string_view text, const VariableLookup& lookup) {
  Expansion result;
  expand_into(result, text, lookup, 0);
  return result;
}

void refuse_script(std::string_view text, const std::string& holder) {
  static const RE2 script(R"((?s)\$(?:script|S|s)(?::[^{]*)?\{.*\}\$)");
  if (!RE2::PartialMatch({text.data(), text.size()}, script)) return;
  throw ConfigError(
      fmt::format("{}JPPF's scripts are not run; write the value, or ${{NAME:default}}",
                  holder.empty() ? "" : excerpt(holder) + " is a script, and "));
}

}  // namespace covey::config
