#pragma once

#include <proton/codec.h>
#include <proton/message.h>

#include <memory>
#include <string_view>

// These move AMQP values and messages in and out of Proton's objects.
namespace covey::agents {

using ProtonMessage = std::unique_ptr<pn_message_t, void (*)(pn_message_t*)>;

inline ProtonMessage make_message() {
  return {pn_message(), pn_message_free};
}

void put_symbol(pn_data_t* data, std::string_view text);
void put_string(pn_data_t* data, std::string_view text);
/// Returns the present value if it is a string, a symbol or binary, and otherwise an empty text.
std::string_view text_at(pn_data_t* data);

/// Sends the message as the link's next delivery, and returns that. Null if it cannot be encoded.
/// `content_bytes` is the size of its body and its address.
pn_delivery_t* send_message(pn_link_t* link, pn_message_t* message, std::size_t content_bytes,
                            std::uint64_t tag);
/// Reads a delivery that has arrived whole. Returns null if it holds no valid message.
ProtonMessage read_message(pn_delivery_t* delivery);

}  // namespace covey::agents
