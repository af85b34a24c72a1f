#pragma once

#include <optional>
#include <string>
#include <string_view>

// Documents inside JSON, of a few megabytes at most.
namespace covey::http {

std::string to_base64(std::string_view bytes);
/// Line breaks are allowed. Nothing if the text is not base64.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace covey::http
