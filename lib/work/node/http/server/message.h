#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "http/route.h"

// HTTP/1.1 messages, read and written by Boost.Beast. Nothing here does I/O.
namespace covey::http {

/// All of a request that comes before its body.
struct RequestHead {
  std::string method;
  std::string target;
  bool is_http_1_0 = false;
  std::multimap<std::string, std::string> fields;  ///< By name in lower case.
  std::optional<std::uint64_t> content_length;

  /// Throws a `Refusal` if the field is repeated, since a proxy may have gone by the other one.
  std::optional<std::string> field(const std::string& name) const;
};

/// Parses one request. Each call removes what it has used from the front of `input`, and throws a
/// `Refusal` if the request is malformed or past a limit. So `input` never has to grow large.
class RequestParser {
 public:
  RequestParser();
  ~RequestParser();
  RequestParser(const RequestParser&) = delete;
  RequestParser& operator=(const RequestParser&) = delete;

  /// Returns whether the head is complete.
  bool read_head(std::string& input);
  /// Appends to `body`, and returns whether the body is complete.
  bool read_body(std::string& input, std::string& body);

  const RequestHead& head() const;
  /// Whether any of the request has been parsed.
  bool has_begun() const;

 private:
  class Beast;
  const std::unique_ptr<Beast> beast_;
};

/// Returns the status line and the fields that go before the response's body.
std::string response_head(const Response& response);

}  // namespace covey::http
