#include "agents/amqp/encoding.h"

#include <proton/engine.h>

#include <string>

namespace covey::agents {
namespace {

/// An encoded message needs at most this many bytes beside its body and its address.
constexpr std::size_t section_bytes = 256;

}  // namespace

void put_symbol(pn_data_t* data, std::string_view text) {
  pn_data_put_symbol(data, pn_bytes(text.size(), text.data()));
}

void put_string(pn_data_t* data, std::string_view text) {
  pn_data_put_string(data, pn_bytes(text.size(), text.data()));
}

std::string_view text_at(pn_data_t* data) {
  const pn_type_t type = pn_data_type(data);
  if (type != PN_STRING && type != PN_SYMBOL && type != PN_BINARY) return {};
  const pn_bytes_t bytes = pn_data_get_bytes(data);
  return {bytes.start, bytes.size};
}

pn_delivery_t* send_message(pn_link_t* link, pn_message_t* message, std::size_t content_bytes,
                            std::uint64_t tag) {
  std::size_t size = content_bytes + section_bytes;
  std::string encoded(size, '\0');
  if (pn_message_encode(message, encoded.data(), &size) != 0) return nullptr;
  pn_delivery_t* delivery =
      pn_delivery(link, pn_dtag(reinterpret_cast<const char*>(&tag), sizeof tag));
  pn_link_send(link, encoded.data(), size);
  pn_link_advance(link);
  return delivery;
}

ProtonMessage read_message(pn_delivery_t* delivery) {
  std::string encoded(pn_delivery_pending(delivery), '\0');
  pn_link_recv(pn_delivery_link(delivery), encoded.data(), encoded.size());
  pn_link_advance(pn_delivery_link(delivery));
  ProtonMessage message = make_message();
  if (encoded.empty() || pn_message_decode(message.get(), encoded.data(), encoded.size()) != 0)
    message.reset();
  return message;
}

}  // namespace covey::agents
