#pragma once

#include <optional>
#include <set>
#include <string>

#include "http/options.h"

namespace covey::http {

/// The headers that tell who sends a request.
struct Caller {
  std::string host;
  std::optional<std::string> origin;
  std::string fetch_site;
  std::string authorization;
};

/// Keeps out foreign web pages and callers without the token. Thread-safe.
class Guard {
 public:
  explicit Guard(const Options& options);

  /// Throws a `Refusal`. What is `open` needs no token, and other sites may link to it.
  void admit(const Caller& caller, bool open) const;

 private:
  void check_host(const std::string& header) const;
  void check_token(const std::string& header) const;

  std::string token_;
  std::set<std::string> names_;
};

}  // namespace covey::http
