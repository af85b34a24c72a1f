#pragma once

#include <string>

#include "config/settings.h"

namespace covey::node {

/// The keys `admin.token` and `admin.tokenFile`, of which at most one is set.
struct TokenSource {
  std::string text;
  std::string file;

  bool empty() const { return text.empty() && file.empty(); }
  /// The token, or nothing. Throws `ConfigError` for a bad file.
  std::string load() const;
};

/// Reads no file. Faults are recorded in `keys`.
TokenSource read_token(config::Settings& keys);

}  // namespace covey::node
