#include "covey/protocol.h"

#include "base/byte_order.h"

// Headers form a stack that grows at the end: each is its bytes, their count, and the layer's tag.
namespace covey {

void Protocol::push_header(Batch& batch, std::string_view header) const {
  batch.headers.append(header);
  append_integer(batch.headers, static_cast<std::uint32_t>(header.size() << 16 | env().tag()));
}

std::optional<std::string> Protocol::pop_header(Batch& batch) const {
  if (batch.headers.size() < header_cost) return {};
  const std::size_t end = batch.headers.size() - header_cost;
  const auto trailer = load_integer<std::uint32_t>(batch.headers.data() + end);
  const std::size_t size = trailer >> 16;
  if (static_cast<std::uint16_t>(trailer) != env().tag() || size > end) return {};
  std::string header = batch.headers.substr(end - size, size);
  batch.headers.resize(end - size);
  return header;
}

}  // namespace covey
