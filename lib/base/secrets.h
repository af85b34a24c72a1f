#pragma once

#include <string>
#include <string_view>

namespace covey {

/// Replaces each occurrence of `secret` in the text by `mask`. An empty secret changes nothing.
inline void mask_secret(std::string& text, std::string_view secret, std::string_view mask = "***") {
  if (secret.empty()) return;
  for (auto at = text.find(secret); at != text.npos; at = text.find(secret, at + mask.size()))
    text.replace(at, secret.size(), mask);
}

}  // namespace covey
