#pragma once

#include <string>
#include <vector>

#include "covey/clock.h"
#include "url/curl_handle.h"

namespace covey {

struct ApiServer {
  std::string name;     ///< For messages, as in "S3 at https://host".
  std::string ca_file;  ///< Empty for the system's authorities.
  Duration connect_timeout = std::chrono::seconds(5);
  Duration answer_timeout = std::chrono::seconds(10);
  /// libcurl's options for logging in. Those that are empty are not set.
  std::vector<std::pair<CURLoption, std::string>> login;
};

struct ApiAnswer {
  long status = 0;
  std::string body;

  bool succeeded() const { return status / 100 == 2; }
};

/// Sends requests without a body to one server, on a connection that it keeps. It blocks, and is
/// for one thread at a time.
class ApiClient {
 public:
  explicit ApiClient(ApiServer server) : server_(std::move(server)) {}

  const std::string& name() const { return server_.name; }

  /// Throws `ConfigError` if a certificate or key is at fault, and `Error` for any other lack of an
  /// answer. After a failure, the next request reads the certificates' files again.
  ApiAnswer request(const char* method, const std::string& address,
                    const std::vector<std::string>& headers);

  /// Throws `ConfigError` for a status that refuses the request, and `Error` for one that may pass.
  /// The `reason` is the server's own text, and is shown without the `secrets`.
  [[noreturn]] void fail(long status, std::string reason, const std::vector<std::string>& secrets,
                         std::string_view remedy) const;

 private:
  void open();

  ApiServer server_;
  url::CurlHandle curl_;
};

/// Returns the credential without the blanks and line ends around it. Throws `ConfigError`, naming
/// `source`, if the rest is unfit for a header.
std::string header_credential(std::string_view text, std::string_view source);

}  // namespace covey
