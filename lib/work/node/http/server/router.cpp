#include "http/server/router.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "config/text.h"
#include "url/url.h"

namespace covey::http {
namespace {

/// Returns the segment of the path that the pattern's `*` stands for, or nothing if the path does
/// not match.
std::optional<std::string> match_path(std::string_view pattern, std::string_view path) {
  const std::size_t star = pattern.find('*');
  if (star == pattern.npos) return pattern == path ? std::optional(std::string()) : std::nullopt;
  const std::string_view tail = pattern.substr(star + 1);
  if (path.size() < pattern.size() || !path.starts_with(pattern.substr(0, star)) ||
      !path.ends_with(tail)) {
    return std::nullopt;
  }
  const std::string_view subject = path.substr(star, path.size() - star - tail.size());
  if (subject.find('/') != subject.npos) return std::nullopt;
  return std::string(subject);
}

std::multimap<std::string, std::string> read_query(const Route& route, std::string target) {
  std::multimap<std::string, std::string> query;
  const std::size_t mark = target.find('?');
  if (mark == std::string::npos) return query;
  std::ranges::replace(target, '+', ' ');
  for (std::size_t start = mark + 1, end = 0; start < target.size(); start = end + 1) {
    end = std::min(target.find('&', start), target.size());
    const std::string pair = target.substr(start, end - start);
    if (pair.empty()) continue;
    const std::size_t sign = pair.find('=');
    std::string name = url::unescape(pair.substr(0, sign));
    if (std::ranges::find(route.parameters, name) == route.parameters.end()) {
      const std::string known = route.parameters.empty() ? "none" : config::join(route.parameters);
      throw ConfigError(
          fmt::format("unknown parameter '{}'; this takes {}", config::excerpt(name), known));
    }
    query.emplace(std::move(name), sign == pair.npos ? "" : url::unescape(pair.substr(sign + 1)));
  }
  return query;
}

/// Returns whether the body is compressed. Throws for a body that would be stored undecoded.
bool is_packed(const RequestHead& head) {
  if (config::lower(head.field("content-type").value_or("")).starts_with("multipart/form-data")) {
    throw Refusal(415, "send the document itself as the body, not in a form");
  }
  const std::string coding = config::lower(head.field("content-encoding").value_or(""));
  if (coding.empty() || coding == "identity") return false;
  if (coding == "gzip" || coding == "x-gzip" || coding == "deflate") return true;
  throw Refusal(
      415, fmt::format("Content-Encoding is gzip or deflate, not '{}'", config::excerpt(coding)));
}

}  // namespace

std::pair<const Route&, std::string> Router::find(const RequestHead& head) const {
  const std::string method = head.method == "HEAD" ? "GET" : head.method;
  const std::string path = url::unescape(head.target.substr(0, head.target.find('?')));
  std::set<std::string> allowed;
  for (const Route& route : routes_) {
    auto subject = match_path(route.path, path);
    if (!subject) continue;
    if (route.method == method) return {route, std::move(*subject)};
    allowed.insert(route.method == "GET" ? "GET, HEAD" : route.method);
  }
  if (allowed.empty()) throw Refusal(404, "there is nothing at " + config::excerpt(path));
  const std::string allow = config::join({allowed.begin(), allowed.end()});
  throw Refusal(405, fmt::format("this takes {}, not {}", allow, config::excerpt(head.method)),
                allow);
}

std::shared_ptr<Exchange> Router::admit(const RequestHead& head, SocketEnd from, SocketEnd to) {
  auto [route, subject] = find(head);
  const Caller caller{std::move(from),
                      std::move(to),
                      head.field("host").value_or(""),
                      head.field("origin"),
                      head.field("sec-fetch-site").value_or(""),
                      head.field("authorization").value_or("")};
  const Identity identity = guard_.admit(caller, route);
  Request request{.subject = std::move(subject), .who = identity.name, .role = identity.role};
  if (!route.is_public) request.query = read_query(route, head.target);
  // So a caller without a token can never hold a connection by sending a body slowly.
  if (route.method == "GET" && (head.content_length > 0U || head.field("transfer-encoding"))) {
    throw Refusal(400, "a GET has no body");
  }
  // Such a request has no body by HTTP's rules, so its document would be stored as empty.
  if (route.is_submission() && !head.content_length && !head.field("transfer-encoding")) {
    throw Refusal(411, "a submission needs a Content-Length, or a chunked body");
  }
  const bool packed = route.method != "GET" && is_packed(head);
  return std::make_shared<Exchange>(route, std::move(request), head.content_length, packed,
                                    budgets_);
}

}  // namespace covey::http
