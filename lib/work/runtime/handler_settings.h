#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace covey::config {
class Settings;
}

namespace covey::runtime {

/// Unlike a command, a handler may vanish without a sign, so its calls have a timeout by default.
inline constexpr std::chrono::seconds default_handler_timeout{60};

/// Where and how a step's document or a job's data is posted.
struct HandlerSettings {
  std::string url;  ///< Empty if there is no handler.
  /// The URL as messages show it, without the parts that may be secret.
  std::string name;
  std::string content_type = "application/octet-stream";
  std::string ca_file;
  std::string authorization;

  bool has_secrets() const { return name != url || !authorization.empty(); }
};

/// Reads `PREFIXurl`, and the `authorization`, `caFile` and `contentType` beside it. Faults are
/// recorded in `keys`.
HandlerSettings read_handler(config::Settings& keys, const std::string& prefix);

/// Tells the name of a handler from that of a program.
bool is_handler_url(std::string_view text);

}  // namespace covey::runtime
