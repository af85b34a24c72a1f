#pragma once

#include <optional>
#include <string>
#include <string_view>

// Base64 is for documents that travel inside JSON, which are a few megabytes at most.
namespace covey::http {

std::string to_base64(std::string_view bytes);
/// Decodes the text, which may hold line breaks. Returns nothing if it is not base64.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace covey::http
