#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "base/byte_order.h"

namespace covey {

inline constexpr std::size_t cache_line_bytes = 64;

/// One message in the body of a batch. On the wire: four bits of kind and 28 of length, the request
/// number unless it is a plain message, then the data. Receivers skip kinds that they do not know.
struct Record {
  /// A member sends `decline` in place of a reply if its application will never see the request.
  enum class Kind : std::uint8_t { message, request, reply, decline };

  /// In place of a number, a `decline` from a fork that has closed names every open request.
  static constexpr std::uint64_t every_request = 0;

  Kind kind = Kind::message;
  std::uint64_t request = 0;
  std::string_view data;

  bool numbered() const { return kind == Kind::request || responds(); }
  bool responds() const { return kind == Kind::reply || kind == Kind::decline; }
  std::size_t size() const { return prefix_bytes + (numbered() ? number_bytes : 0) + data.size(); }

  /// Fills `size()` bytes.
  void write(char* out) const {
    const auto length = static_cast<std::uint32_t>(size() - prefix_bytes);
    store_integer(out, static_cast<std::uint32_t>(kind) << length_bits | length);
    out += prefix_bytes;
    if (numbered()) {
      store_integer(out, request);
      out += number_bytes;
    }
    std::copy(data.begin(), data.end(), out);
  }

  /// Takes the next record off unchecked bytes. False, leaving `rest` as it is, if there is none.
  bool read(std::string_view& rest) {
    if (rest.size() < prefix_bytes) return false;
    const auto prefix = load_integer<std::uint32_t>(&rest.front());
    const std::size_t length = prefix & ((1U << length_bits) - 1);
    kind = static_cast<Kind>(prefix >> length_bits);
    const std::size_t skip = numbered() ? number_bytes : 0;
    if (length > rest.size() - prefix_bytes || length < skip) return false;
    request = numbered() ? load_integer<std::uint64_t>(rest.data() + prefix_bytes) : 0;
    data = {rest.data() + prefix_bytes + skip, length - skip};
    rest.remove_prefix(prefix_bytes + length);
    return true;
  }

 private:
  static constexpr std::size_t prefix_bytes = 4;
  static constexpr std::size_t number_bytes = 8;
  static constexpr unsigned length_bits = 28;
};

}  // namespace covey
