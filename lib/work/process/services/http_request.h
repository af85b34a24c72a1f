#pragma once

#include <atomic>
#include <string>
#include <string_view>
#include <vector>

#include "covey/clock.h"

namespace covey::process::services {

struct HttpRequest {
  std::string method;
  std::string url;
  std::string login;  ///< `USER:PASSWORD`, or empty.
  std::string ca_file;
  std::string certificate_file;  ///< It has the private key too.
  std::string cookies;           ///< As an earlier response gave them.
  TimePoint deadline;
  const std::atomic<bool>* stop = nullptr;
  std::vector<std::string> headers;
  bool has_body = false;
  std::string_view body;
};

struct HttpResponse {
  long status = 0;
  std::string head;  ///< The status line and the headers, with the empty line.
  std::string body;
  std::string type;
  std::string location;
  std::string cookies;
};

/// Follows no redirect. Throws `Fault` unless there is a whole response.
HttpResponse perform(const HttpRequest& request);

}  // namespace covey::process::services
