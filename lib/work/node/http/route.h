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
#include "covey/step.h"
#include "node/role.h"

// These are the types that routes are written with. They do not depend on the HTTP library.
namespace covey::http {

using Json = nlohmann::json;
using node::Role;

/// Thrown by a handler to answer with this status and `{"error": text}`. A `ConfigError` answers
/// with 400, and any other `Error` with 503.
class Refusal : public Error {
 public:
  Refusal(int code, const std::string& text, std::string methods = {})
      : Error(text), status(code), allow(std::move(methods)) {}
  int status;
  std::string allow;  ///< For a 405, the methods that the path takes.
};

/// A limit of the server refuses the request. It has changed nothing, so it is safe to repeat.
class Overloaded : public Refusal {
 public:
  explicit Overloaded(const std::string& text) : Refusal(503, text) {}
};

struct Request {
  std::string subject;  ///< The part of the path that the route's `*` stood for.
  std::multimap<std::string, std::string> query;
  Bytes body;
  std::string who;  ///< The name of the caller's token, or `user:NAME` on a node without tokens.
  Role role = Role::viewer;
  /// A GET handler calls this before it loads an answer that may be very large. If slow readers
  /// hold too much memory it throws, and the handler is called again later.
  std::function<void(std::size_t bytes)> reserve_answer;

  /// These throw `ConfigError`, naming the parameter, for one that is malformed or repeated.
  std::optional<std::string> text(const std::string& name) const;
  std::optional<std::int64_t> integer(const std::string& name, std::int64_t min,
                                      std::int64_t max) const;
  std::string required(const std::string& name) const;
  /// Milliseconds, up to a hundred years.
  std::optional<Duration> span(const std::string& name) const;
  /// Milliseconds since 1970.
  std::optional<WallTime> time(const std::string& name) const;
  bool flag(const std::string& name) const;
  /// The values of a parameter that may be repeated or comma-separated.
  std::vector<std::string> list(const std::string& name) const;
  /// The body, which must be a JSON object of limited depth and number of values.
  Json object() const;
  /// The same, with no other fields than these.
  Json object(std::initializer_list<std::string_view> fields) const;
};

struct Response {
  int status = 200;
  std::string type;
  Bytes body;
  std::string allow;     ///< The field `Allow`, unless this is empty.
  std::string overload;  ///< If a limit of the server refused the request, the cause for the log.
  std::string outcome;   ///< The audit log's word for the answer, if the status does not tell it.
};

/// Makes a JSON answer. Bytes in its strings that are not UTF-8 become U+FFFD.
Response json_response(const Json& value, int status = 200);
/// The status that a handler's exception is answered with.
int status_of(const std::exception& error);
/// Makes the answer `{"error": text}`, with `"repeatable": true` if a passing cause kept the
/// request from changing anything.
Response error_response(const std::exception& error);
/// Throws `ConfigError`, naming `what`, unless the text is a whole number in the range.
std::int64_t whole_number(std::string_view text, std::string_view what, std::int64_t min,
                          std::int64_t max);

/// How a POST gets into the audit log.
enum class Audit {
  required,    ///< It is refused unless its entry can be stored first.
  deferrable,  ///< It is made even while the store is away, and its entry is stored later.
  by_handler,  ///< The handler records it.
};

/// How a GET uses the store. Each kind has its own threads, so a silent store holds up no other.
enum class StoreUse { always, never, briefly };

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
  /// The least role that may call it. roles.cpp sets this for the routes that leave it empty.
  std::optional<Role> role;
  Audit audit = Audit::required;
  StoreUse store_use = StoreUse::always;
  /// The fields of its JSON body. A POST that has none, and takes no document or file, refuses a
  /// body.
  std::vector<std::string> body_fields;
  bool takes_file = false;

  /// Unless it is set, the role is viewer for a GET, and admin for a POST.
  Role least_role() const { return role.value_or(method == "GET" ? Role::viewer : Role::admin); }
  bool is_submission() const { return least_role() == Role::submitter; }
};

using Routes = std::vector<Route>;

}  // namespace covey::http
