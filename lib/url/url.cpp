#include "url/url.h"

#include <uriparser/Uri.h>

#include <array>
#include <charconv>
#include <memory>

namespace covey::url {
namespace {

std::string text_of(const UriTextRangeA& range) {
  return range.first == nullptr ? std::string() : std::string(range.first, range.afterLast);
}

}  // namespace

std::optional<Url> parse(std::string_view text) {
  UriUriA uri;
  if (text.empty() ||
      uriParseSingleUriExA(&uri, text.data(), text.data() + text.size(), nullptr) != URI_SUCCESS) {
    return std::nullopt;
  }
  const std::unique_ptr<UriUriA, void (*)(UriUriA*)> owner(&uri, uriFreeUriMembersA);

  Url url{.scheme = text_of(uri.scheme), .host = text_of(uri.hostText)};
  if (url.host.empty()) return std::nullopt;
  if (uri.userInfo.first != nullptr) url.login = text_of(uri.userInfo);
  if (const UriTextRangeA& port = uri.portText; port.first != port.afterLast) {
    const auto read = std::from_chars(port.first, port.afterLast, url.port.emplace());
    if (read.ec != std::errc{}) return std::nullopt;
  }
  for (const UriPathSegmentA* segment = uri.pathHead; segment != nullptr; segment = segment->next) {
    url.path += (segment == uri.pathHead ? "" : "/") + text_of(segment->text);
  }
  url.has_query_or_fragment = uri.query.first != nullptr || uri.fragment.first != nullptr;
  return url;
}

std::string escape(std::string_view text, std::string_view kept) {
  std::string escaped;
  for (const char& c : text) {
    std::array<char, 4> piece{c};
    if (kept.find(c) == kept.npos) uriEscapeExA(&c, &c + 1, piece.data(), URI_FALSE, URI_FALSE);
    escaped += piece.data();
  }
  return escaped;
}

std::string unescape(std::string text) {
  text.resize(uriUnescapeInPlaceExA(text.data(), URI_FALSE, URI_BR_DONT_TOUCH) - text.data());
  return text;
}

}  // namespace covey::url
