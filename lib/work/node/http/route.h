#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "covey/bytes.h"
#include "covey/error.h"

// These are the types that routes are written with. They do not depend on the HTTP library.
namespace covey::http {

using Json = nlohmann::json;

/// Thrown by a handler to answer with this status and `{"error": text}`. A `ConfigError` answers
/// with 400, and any other `Error` with 503.
class Refusal : public Error {
 public:
  Refusal(int code, const std::string& text) : Error(text), status(code) {}
  int status;
};

struct Request {
  std::string subject;  ///< The part of the path that the route's `*` stood for.
  std::multimap<std::string, std::string> query;
  Bytes body;

  /// These throw `ConfigError`, naming the parameter, for one that is malformed or repeated.
  std::optional<std::string> text(const std::string& name) const;
  std::optional<std::int64_t> integer(const std::string& name, std::int64_t min,
                                      std::int64_t max) const;
  bool flag(const std::string& name) const;
  /// The values of a parameter that may be repeated or comma-separated.
  std::vector<std::string> list(const std::string& name) const;
  /// The body, which must be a JSON object with no other fields than these.
  Json object(std::initializer_list<std::string_view> fields) const;
};

struct Response {
  int status = 200;
  std::string type;
  Bytes body;
};

/// Makes a JSON answer. Bytes in its strings that are not UTF-8 become U+FFFD.
Response json_response(const Json& value, int status = 200);
/// Throws `ConfigError`, naming `what`, unless the text is a whole number in the range.
std::int64_t whole_number(std::string_view text, std::string_view what, std::int64_t min,
                          std::int64_t max);

struct Route {
  std::string method;  ///< GET, which must change nothing, or POST.
  std::string path;    ///< May hold one `*`, for one segment.
  /// Called on any of the server's threads. It may block for a second or two, but no longer.
  std::function<Response(const Request&)> handler;
  /// The query parameters that the route takes. A request with any other is refused.
  std::vector<std::string> parameters;
  std::size_t max_body_bytes = std::size_t{64} << 10;
  /// Whether it is served to every caller, even without the token.
  bool is_public = false;
};

using Routes = std::vector<Route>;

}  // namespace covey::http
