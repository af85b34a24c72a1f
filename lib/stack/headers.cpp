#include "stack/headers.h"

#include "base/byte_order.h"
#include "covey/protocol.h"

namespace covey {

std::optional<std::uint16_t> top_tag(const Batch& batch) {
  if (batch.headers.size() < Protocol::header_cost) return {};
  return load_integer<std::uint16_t>(batch.headers.data() + batch.headers.size() - 2);
}

void push_tagged_header(Batch& batch, std::uint16_t tag, std::string_view header) {
  batch.headers.append(header);
  append_integer(batch.headers, static_cast<std::uint32_t>(header.size() << 16 | tag));
}

std::optional<std::string> pop_tagged_header(Batch& batch, std::uint16_t tag) {
  if (top_tag(batch) != tag) return {};
  const std::size_t end = batch.headers.size() - Protocol::header_cost;
  const std::size_t size = load_integer<std::uint16_t>(batch.headers.data() + end);
  if (size > end) return {};
  std::string header = batch.headers.substr(end - size, size);
  batch.headers.resize(end - size);
  return header;
}

void Protocol::push_header(Batch& batch, std::string_view header) const {
  push_tagged_header(batch, env().tag(), header);
}

std::optional<std::string> Protocol::pop_header(Batch& batch) const {
  return pop_tagged_header(batch, env().tag());
}

}  // namespace covey
