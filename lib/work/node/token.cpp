#include "node/token.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <sstream>
#include <utility>

#include "config/text.h"
#include "covey/error.h"

namespace covey::node {
namespace {

constexpr std::size_t max_token_bytes = 1024;
constexpr std::size_t max_token_name_bytes = 64;
constexpr std::size_t max_tokens = 1000;
constexpr std::size_t max_token_list_bytes = std::size_t{2} << 20;
constexpr const char* token_rule =
    "a token is 16 to 1024 printable ASCII characters, with no blank";

bool is_token(std::string_view text) {
  return text.size() >= 16 && text.size() <= max_token_bytes &&
         std::ranges::all_of(text, [](char c) { return c > ' ' && c < 0x7f; });
}

bool is_token_name(std::string_view text) {
  const auto fits = [](unsigned char c) {
    return (c < 0x80 && std::isalnum(c) != 0) || c == '.' || c == '_' || c == '-' || c == '@';
  };
  return text.size() <= max_token_name_bytes && std::ranges::all_of(text, fits);
}

Token parse_token_line(const std::vector<std::string>& words) {
  if (words.size() != 3) {
    throw ConfigError("a line is NAME ROLE TOKEN; a remark needs a line of its own");
  }
  if (!is_token_name(words[0])) throw ConfigError("a name is up to 64 letters, digits and ._-@");
  const auto role = std::ranges::find(role_names, config::lower(words[1]));
  if (role == role_names.end()) {
    throw ConfigError("the second word is the role: viewer, submitter, operator or admin");
  }
  if (!is_token(words[2])) throw ConfigError(token_rule);
  return {words[0], static_cast<Role>(role - role_names.begin()), words[2]};
}

/// A name may have several tokens, so that one can be replaced without a gap.
void add_token(std::vector<Token>& tokens, Token added) {
  if (tokens.size() == max_tokens) {
    throw ConfigError(fmt::format("a node has at most {} tokens", max_tokens));
  }
  for (const Token& token : tokens) {
    if (token.secret == added.secret) {
      throw ConfigError(fmt::format("{} has the same token already", token.name));
    }
    if (token.name == added.name && token.role != added.role) {
      throw ConfigError(fmt::format("this name has the role {} already", name_of(token.role)));
    }
  }
  tokens.push_back(std::move(added));
}

void add_listed_tokens(std::vector<Token>& tokens, const std::string& file) {
  std::error_code missing;
  // A pipe could be read only once, so its tokens could never be revoked.
  if (const auto status = std::filesystem::status(file, missing);
      exists(status) && !is_regular_file(status)) {
    throw ConfigError(file + " is not a regular file");
  }
  std::istringstream lines(config::read_text_file(file, max_token_list_bytes));
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    const std::vector<std::string> words = config::split(line, " \t");
    if (words.empty() || words.front().starts_with('#')) continue;
    try {
      add_token(tokens, parse_token_line(words));
    } catch (const ConfigError& error) {
      throw ConfigError(fmt::format("{}:{}: {}", file, number, error.what()));
    }
  }
  if (std::ranges::count(tokens, Role::admin, &Token::role) == 0) {
    throw ConfigError(
        fmt::format("{} has no admin, and a node with tokens serves nobody without one; add a line "
                    "NAME admin TOKEN, or set admin.tokenFile too",
                    file));
  }
}

}  // namespace

TokenSource read_token(config::Settings& keys) {
  TokenSource source{keys.text("admin.token"), keys.text("admin.tokenFile"),
                     keys.text("admin.tokenListFile")};
  // A later file may blank one of these in order to set another.
  if (source.empty()) {
    for (const char* key : {"admin.token", "admin.tokenFile", "admin.tokenListFile"}) {
      keys.reject_if_blank(key);
    }
  }
  if (!source.text.empty() && !is_token(source.text)) keys.reject("admin.token", token_rule);
  if (!source.text.empty() && !source.file.empty()) {
    keys.reject("admin.token", "set this or admin.tokenFile, not both");
  }
  return source;
}

std::string TokenSource::load_single() const {
  if (file.empty()) return text;
  try {
    std::string token(config::trim(config::read_text_file(file, 4 * max_token_bytes)));
    if (is_token(token)) return token;
    throw ConfigError(fmt::format("{}; named tokens belong in admin.tokenListFile", token_rule));
  } catch (const ConfigError& error) {
    throw ConfigError(fmt::format("admin.tokenFile: {}", error.what()));
  }
}

std::vector<Token> TokenSource::load_with(const std::string& single) const {
  std::vector<Token> tokens;
  if (!single.empty()) tokens.push_back({"admin", Role::admin, single});
  try {
    if (!list_file.empty()) add_listed_tokens(tokens, list_file);
  } catch (const ConfigError& error) {
    throw ConfigError(fmt::format("admin.tokenListFile: {}", error.what()));
  }
  return tokens;
}

LiveTokens::LiveTokens(TokenSource source, LogSink log)
    : source_(std::move(source)), single_(source_.load_single()), log_(std::move(log)) {
  tokens_ = std::make_shared<const std::vector<Token>>(source_.load_with(single_));
  // A pipe can be read only once, so its token stays as it is.
  if (std::error_code none; !std::filesystem::is_regular_file(source_.file, none)) {
    source_.file.clear();
    source_.text = single_;
  }
}

Tokens LiveTokens::current() const {
  const std::lock_guard lock(mutex_);
  return tokens_;
}

void LiveTokens::refresh() {
  const Tokens before = current();
  std::vector<std::string> faults;
  std::string single = single_;
  try {
    single = source_.load_single();
  } catch (const std::exception& error) {
    faults.emplace_back(error.what());
  }
  std::vector<Token> tokens = *before;
  try {
    tokens = source_.load_with(single);
    single_ = single;
  } catch (const std::exception& error) {
    faults.emplace_back(error.what());
    // A token that is in both files must not become an admin's by that mistake.
    if (!single.empty() && std::ranges::count(tokens, single, &Token::secret) == 0)
      tokens.front().secret = single_ = single;
  }
  const Tokens after = std::make_shared<const std::vector<Token>>(std::move(tokens));
  const std::string trouble =
      faults.empty() ? ""
                     : "the previous tokens stay in use for " + config::join(faults, "; and for ");
  std::unique_lock lock(mutex_);
  tokens_ = after;
  const bool trouble_changed = std::exchange(fault_, trouble) != trouble;
  lock.unlock();
  if (trouble_changed && !trouble.empty()) log_(LogLevel::warning, trouble);
  if ((trouble_changed && trouble.empty()) || *after != *before) {
    log_(LogLevel::info, fmt::format("the tokens were read again; there are {}", after->size()));
  }
}

std::string LiveTokens::fault() const {
  const std::lock_guard lock(mutex_);
  return fault_;
}

}  // namespace covey::node
