#include "agents/queues/broker_url.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "covey/error.h"
#include "store/store.h"

// Proton's own URL parser is deprecated.
namespace covey::agents {
namespace {

bool undo_escapes(std::string_view part, std::string& text) {
  for (std::size_t i = 0; i < part.size(); ++i) {
    unsigned code = static_cast<unsigned char>(part[i]);
    if (part[i] == '%') {
      const char* digits = part.data() + i + 1;
      i += 2;
      if (i >= part.size() || std::from_chars(digits, digits + 2, code, 16).ptr != digits + 2) {
        return false;
      }
    }
    text += static_cast<char>(code);
  }
  return true;
}

/// Removes and returns what follows the first `separator`.
std::string_view cut_after(std::string_view& text, char separator, std::size_t from = 0) {
  const auto at = text.find(separator, from);
  if (at == std::string_view::npos) return {};
  const auto rest = text.substr(at + 1);
  text = text.substr(0, at);
  return rest;
}

bool is_port(const std::string& text) {
  std::uint16_t port = 0;
  const char* end = text.data() + text.size();
  return std::from_chars(text.data(), end, port).ptr == end && port != 0;
}

}  // namespace

BrokerUrl BrokerUrl::parse(const std::string& text) {
  BrokerUrl url{text.starts_with("amqps://")};
  std::string_view rest = text;
  rest.remove_prefix(std::min<std::size_t>(url.tls ? 8 : 7, rest.size()));
  bool valid = url.tls || text.starts_with("amqp://");
  if (const auto at = rest.rfind('@'); at != std::string_view::npos) {
    std::string_view user = rest.substr(0, at);
    valid &= undo_escapes(cut_after(user, ':'), url.password) && undo_escapes(user, url.user);
    rest.remove_prefix(at + 1);
  }
  valid &= rest.find_first_of("?#, ") == std::string_view::npos;
  valid &= undo_escapes(cut_after(rest, '/'), url.queue);
  const bool bracketed = rest.starts_with('[');
  url.port = cut_after(rest, ':', bracketed ? rest.find(']') : 0);
  if (url.port.empty()) url.port = url.tls ? "5671" : "5672";
  url.host = bracketed && rest.ends_with(']') ? rest.substr(1, rest.size() - 2) : rest;
  if (valid && !url.host.empty() && is_port(url.port)) return url;
  throw ConfigError(
      fmt::format("'{}' is not of the form amqp://USER:PASSWORD@HOST:PORT/QUEUE, in which only "
                  "HOST is required and %25 stands for '%'",
                  store::redact(text)));
}

}  // namespace covey::agents
