#include "store/text.h"

#include <array>
#include <bit>
#include <cstdint>

namespace covey::store {

bool is_text(std::string_view bytes) {
  constexpr std::array<std::uint32_t, 5> least{1, 0, 0x80, 0x800, 0x10000};
  for (std::size_t at = 0; at < bytes.size();) {
    const auto lead = static_cast<std::uint8_t>(bytes[at++]);
    const int length = std::countl_one(lead);
    if (length == 1 || length > 4) return false;
    std::uint32_t point = lead & (0x7f >> length);
    for (int i = 1; i < length; ++i) {
      if (at == bytes.size() || (bytes[at] & 0xc0) != 0x80) return false;
      point = point << 6 | (bytes[at++] & 0x3f);
    }
    if (point < least[length] || point > 0x10ffff || (point >= 0xd800 && point < 0xe000)) {
      return false;
    }
  }
  return true;
}

}  // namespace covey::store
