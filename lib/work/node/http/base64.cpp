#include "http/base64.h"

#include <openssl/evp.h>

#include <algorithm>

#include "config/text.h"

namespace covey::http {

std::string to_base64(std::string_view bytes) {
  std::string text(bytes.size() / 3 * 4 + 5, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  const std::string digits = config::without_spaces(text);
  const std::size_t padding = digits.ends_with("==") ? 2 : digits.ends_with('=') ? 1 : 0;
  std::string bytes(digits.size() / 4 * 3 + 3, '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(digits.data()),
                                   static_cast<int>(digits.size()));
  // OpenSSL accepts padding anywhere and ignores some trailing characters, so both are checked
  // here.
  if (size < 0 || static_cast<std::size_t>(size) * 4 != digits.size() * 3 ||
      digits.find('=') < digits.size() - padding) {
    return std::nullopt;
  }
  bytes.resize(size - padding);
  return bytes;
}

}  // namespace covey::http
