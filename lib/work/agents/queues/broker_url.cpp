#include "agents/queues/broker_url.h"

#include <fmt/core.h>

#include <algorithm>

#include "covey/error.h"
#include "store/store.h"
#include "url/url.h"

namespace covey::agents {
namespace {

/// People write passwords and queue names without escapes, even with `@`, `/` or `#` in a password.
/// This adds the escapes that a strict parser needs, taking the last `@` as the end of the login.
std::string with_missing_escapes(std::string_view rest) {
  std::string login;
  if (const std::size_t at = rest.rfind('@'); at != rest.npos) {
    login = url::escape(rest.substr(0, at), ":%") + "@";
    rest.remove_prefix(at + 1);
  }
  const std::size_t path = std::min(rest.find('/'), rest.size());
  return login + std::string(rest.substr(0, path)) + url::escape(rest.substr(path), "/%?#, ");
}

std::optional<url::Url> parse_amqp(std::string_view text) {
  for (const std::string_view scheme : {"amqp://", "amqps://"}) {
    if (!text.starts_with(scheme)) continue;
    return url::parse(std::string(scheme) + with_missing_escapes(text.substr(scheme.size())));
  }
  return std::nullopt;
}

/// Removes `?vhost=NAME` from the end of the text, and returns the name with its escapes undone.
/// If the name is faulty it leaves the text alone, which is then refused for its query.
std::string take_vhost(std::string& text) {
  constexpr std::string_view key = "?vhost=";
  const std::size_t at = text.rfind(key);
  if (at == text.npos) return {};
  const std::string name = text.substr(at + key.size());
  if (name.find_first_of("@&?# ") != name.npos) return {};
  const std::optional<url::Url> as_path = url::parse("amqp://host/" + url::escape(name, "%"));
  if (!as_path || name.empty()) return {};
  text.resize(at);
  return url::unescape(as_path->path);
}

}  // namespace

BrokerUrl BrokerUrl::parse(const std::string& text) {
  std::string rest = text;
  std::string vhost = take_vhost(rest);
  const std::optional<url::Url> parts = parse_amqp(rest);
  // A comma would be an attempt to list several brokers, which is not supported.
  if (!parts || parts->has_query_or_fragment || parts->port == 0 ||
      (parts->host + parts->path).find(',') != std::string::npos) {
    throw ConfigError(fmt::format(
        "'{}' is not of the form amqp://USER:PASSWORD@HOST:PORT/QUEUE?vhost=NAME, in which only "
        "HOST is required and %25 stands for '%'",
        store::redact(text)));
  }
  const bool tls = parts->scheme == "amqps";
  const std::string login = parts->login.value_or("");
  const std::size_t colon = login.find(':');
  return {.tls = tls,
          .user = url::unescape(login.substr(0, colon)),
          .password = colon == login.npos ? "" : url::unescape(login.substr(colon + 1)),
          .host = parts->host,
          .port = std::to_string(parts->port.value_or(tls ? 5671 : 5672)),
          .queue = url::unescape(parts->path),
          .vhost = std::move(vhost)};
}

}  // namespace covey::agents
