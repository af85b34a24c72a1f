#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// URLs as RFC 3986 defines them, read by uriparser.
namespace covey::url {

/// The parts of `scheme://login@host:port/path?query#fragment`. Percent escapes are left in place.
struct Url {
  std::string scheme;
  std::optional<std::string> login;  ///< Usually `USER:PASSWORD`.
  std::string host;                  ///< An IPv6 address comes without its brackets.
  std::optional<std::uint16_t> port;
  std::string path;  ///< Without the `/` that follows the host.
  bool has_query_or_fragment = false;
};

/// Returns nothing unless the text is a well-formed URL with a host, and any port is up to 65535.
std::optional<Url> parse(std::string_view text);

/// Percent-encodes every byte except letters, digits, `-._~` and the characters in `kept`.
std::string escape(std::string_view text, std::string_view kept);
/// Decodes the percent escapes in one part of a `Url`.
std::string unescape(std::string text);

}  // namespace covey::url
