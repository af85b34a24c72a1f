#include "node/token.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"
#include "covey/error.h"

namespace covey::node {
namespace {

constexpr std::size_t max_token_bytes = 1024;
constexpr const char* token_rule =
    "a token is 16 to 1024 printable ASCII characters, with no blank";

bool is_token(std::string_view text) {
  return text.size() >= 16 && text.size() <= max_token_bytes &&
         std::ranges::all_of(text, [](char c) { return c > ' ' && c < 0x7f; });
}

}  // namespace

TokenSource read_token(config::Settings& keys) {
  TokenSource source{keys.text("admin.token"), keys.text("admin.tokenFile")};
  // A later file may blank one of the two in order to set the other.
  if (source.empty()) {
    keys.reject_if_blank("admin.token");
    keys.reject_if_blank("admin.tokenFile");
  }
  if (!source.text.empty() && !is_token(source.text)) keys.reject("admin.token", token_rule);
  if (!source.text.empty() && !source.file.empty()) {
    keys.reject("admin.token", "set this or admin.tokenFile, not both");
  }
  return source;
}

std::string TokenSource::load() const {
  if (file.empty()) return text;
  try {
    std::string token(config::trim(config::read_text_file(file, 4 * max_token_bytes)));
    if (!is_token(token)) throw ConfigError(token_rule);
    return token;
  } catch (const ConfigError& error) {
    throw ConfigError(fmt::format("admin.tokenFile: {}", error.what()));
  }
}

}  // namespace covey::node
