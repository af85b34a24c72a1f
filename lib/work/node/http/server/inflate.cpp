#include "http/server/inflate.h"

#define ZLIB_CONST
#include <zlib.h>

#include <memory>
#include <string>

#include "http/route.h"

namespace covey::http {

void inflate_body(std::string_view packed, const std::function<void(std::string_view)>& take) {
  constexpr int either_header = 32;
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + either_header) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
  stream.avail_in = static_cast<uInt>(packed.size());
  std::string piece(std::size_t{64} << 10, '\0');
  for (;;) {
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = static_cast<uInt>(piece.size());
    const int result = inflate(&stream, Z_NO_FLUSH);
    if (result == Z_MEM_ERROR) throw std::bad_alloc();
    if (result == Z_BUF_ERROR) throw Refusal(400, "the compressed body is cut short");
    if (result != Z_OK && result != Z_STREAM_END)
      throw Refusal(400, "the compressed body is damaged");
    take({piece.data(), piece.size() - stream.avail_out});
    if (result != Z_STREAM_END) continue;
    if (stream.avail_in == 0) return;
    inflateReset(&stream);  // A gzip file may have several members.
  }
}

}  // namespace covey::http
