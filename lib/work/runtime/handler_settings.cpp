#include "runtime/handler_settings.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/settings.h"
#include "config/text.h"
#include "covey/error.h"
#include "url/url.h"

namespace covey::runtime {
namespace {

constexpr std::size_t max_header_setting_bytes = 8000;

/// No message quotes the URL, which may hold a secret.
void check_handler_url(const std::string& text) {
  const std::optional<url::Url> parsed = url::parse(text);
  if (!parsed || !is_handler_url(text) || parsed->port == 0) {
    throw ConfigError(
        "write http://HOST:PORT/PATH or https://HOST:PORT/PATH, with %20 for a space; a remark "
        "needs a line of its own");
  }
  if (parsed->login) throw ConfigError("give the login in the authorization key, not in the URL");
  if (text.find('#') != text.npos) throw ConfigError("a # is not sent; write %23 for it");
}

/// A query may hold a secret, and so may a path that is filled from a variable.
std::string shown_url(const std::string& url, std::string_view written) {
  const std::size_t path = url.find_first_of("/?", url.find("://") + 3);
  if (path == url.npos) return url;
  const std::string bare = url.substr(0, url.find('?'));
  const bool path_is_written = written.find(std::string_view(bare).substr(path)) != written.npos;
  return path_is_written ? bare : url.substr(0, path) + "/***";
}

std::string header_setting(config::Settings& keys, const std::string& key,
                           const std::string& fallback = {}) {
  std::string value(config::trim(keys.text(key, fallback)));
  if (value.size() > max_header_setting_bytes ||
      std::ranges::any_of(value, [](char c) { return c < ' ' || c > '~'; })) {
    keys.reject(key, fmt::format("a header is one line of up to {} ASCII characters",
                                 max_header_setting_bytes));
  }
  return value;
}

void check_ca_file(const HandlerSettings& handler) {
  if (!config::lower(handler.url).starts_with("https:"))
    throw ConfigError("it protects only a URL that begins with https://");
  const std::string text = config::read_text_file(handler.ca_file, config::max_properties_bytes);
  if (text.find("CERTIFICATE-----") == text.npos)
    throw ConfigError("the file holds no certificate in PEM form");
}

}  // namespace

HandlerSettings read_handler(config::Settings& keys, const std::string& prefix) {
  HandlerSettings handler;
  const std::string written = keys.verbatim(prefix + "url");
  handler.url = config::trim(keys.text(prefix + "url"));
  if (handler.url.empty()) {
    for (const char* name : {"authorization", "caFile", "contentType"})
      keys.ignore(prefix + name, fmt::format("{}url is not set", prefix));
    return handler;
  }
  try {
    check_handler_url(handler.url);
    handler.name = shown_url(handler.url, written);
  } catch (const ConfigError& error) {
    keys.reject(prefix + "url", error.what());
  }
  if (handler.name != handler.url) keys.conceal(prefix + "url");

  handler.content_type = header_setting(keys, prefix + "contentType", handler.content_type);
  keys.reject_if_blank(prefix + "authorization");
  handler.authorization = header_setting(keys, prefix + "authorization");
  if (!handler.authorization.empty()) keys.conceal(prefix + "authorization");
  handler.ca_file = config::trim(keys.text(prefix + "caFile"));
  try {
    if (!handler.ca_file.empty()) check_ca_file(handler);
  } catch (const ConfigError& error) {
    keys.reject(prefix + "caFile", error.what());
  }
  return handler;
}

bool is_handler_url(std::string_view text) {
  const std::string start = config::lower(text.substr(0, 8));
  return start.starts_with("http://") || start.starts_with("https://");
}

}  // namespace covey::runtime
