#include "agents/amqp/rabbitmq.h"

#include <fmt/core.h>
#include <proton/engine.h>

#include <charconv>
#include <map>
#include <utility>

#include "agents/amqp/encoding.h"
#include "url/url.h"

namespace covey::agents {
namespace {

constexpr const char* management_node = "/management";

/// Opens one half of a link pair, on which the management node takes requests and answers them.
pn_link_t* open_paired(pn_link_t* link) {
  pn_terminus_set_address(pn_link_source(link), management_node);
  pn_terminus_set_address(pn_link_target(link), management_node);
  pn_link_set_snd_settle_mode(link, PN_SND_SETTLED);
  pn_data_t* properties = pn_link_properties(link);
  pn_data_put_map(properties);
  pn_data_enter(properties);
  put_symbol(properties, "paired");
  pn_data_put_bool(properties, true);
  pn_data_exit(properties);
  pn_link_open(link);
  return link;
}

}  // namespace

std::optional<int> rabbitmq_version(pn_connection_t* connection) {
  pn_data_t* data = pn_connection_remote_properties(connection);
  if (data == nullptr) return std::nullopt;
  pn_data_rewind(data);
  if (!pn_data_next(data) || pn_data_type(data) != PN_MAP) return std::nullopt;
  std::map<std::string_view, std::string_view> properties;
  for (pn_data_enter(data); pn_data_next(data);) {
    const std::string_view key = text_at(data);
    if (pn_data_next(data)) properties[key] = text_at(data);
  }
  // The commercial editions have more words in their names.
  if (properties["product"].find("RabbitMQ") == std::string_view::npos) return std::nullopt;
  const std::string_view version = properties["version"];
  int major = 0;
  std::from_chars(version.data(), version.data() + version.size(), major);
  return major;
}

RabbitAddress rabbitmq_address(const std::string& queue, int version) {
  const auto name_after = [&](std::string_view prefix) {
    return queue.starts_with(prefix) ? std::optional(queue.substr(prefix.size())) : std::nullopt;
  };
  // A URL's path loses its first slash, so `amqp://HOST/queues/NAME` gives the second of these.
  std::optional<std::string> existing = name_after("/queues/");
  if (!existing) existing = name_after("queues/");
  if (version < 4) return {existing ? "/amq/queue/" + *existing : queue};
  if (!existing) existing = name_after("/amq/queue/");
  const std::optional<std::string> escaped = existing ? existing : name_after("/queue/");
  if (!escaped && queue.starts_with('/')) return {queue};
  return {"/queues/" + url::escape(escaped ? url::unescape(*escaped) : queue, ""), !existing};
}

QueueDeclaration::QueueDeclaration(pn_connection_t* connection, std::string address)
    : address_(std::move(address)) {
  pn_session_t* session = pn_session(connection);
  pn_session_open(session);
  requests_ = open_paired(pn_sender(session, "covey-management"));
  responses_ = open_paired(pn_receiver(session, "covey-management"));
  pn_link_flow(responses_, 2);
}

// Looking first needs no right to configure, and accepts a queue with any type and arguments.
std::string QueueDeclaration::advance() {
  pn_delivery_t* delivery = pn_link_current(responses_);
  if (delivery != nullptr && !pn_delivery_partial(delivery)) {
    if (std::string refusal = read_response(delivery); !refusal.empty()) return refusal;
  }
  if (sent_ < (missing_ ? 2 : 1) && pn_link_credit(requests_) > 0) send_request();
  return {};
}

std::string QueueDeclaration::read_response(pn_delivery_t* delivery) {
  const ProtonMessage response = read_message(delivery);
  pn_delivery_settle(delivery);
  const char* subject = response ? pn_message_get_subject(response.get()) : nullptr;
  if (subject == nullptr) return "its management node gave no status";
  const std::string_view status = subject;
  done_ = status.starts_with('2');
  if (done_ || (status == "404" && !std::exchange(missing_, true))) return {};
  pn_data_t* body = pn_message_body(response.get());
  pn_data_rewind(body);
  pn_data_next(body);
  return fmt::format("{} cannot be declared: {} {}", address_, status, text_at(body));
}

void QueueDeclaration::send_request() {
  const ProtonMessage request = make_message();
  pn_data_put_ulong(pn_message_id(request.get()), ++sent_);
  pn_message_set_address(request.get(), address_.c_str());
  pn_message_set_subject(request.get(), missing_ ? "PUT" : "GET");
  pn_message_set_reply_to(request.get(), "$me");
  pn_data_t* body = pn_message_body(request.get());
  if (missing_) {
    pn_data_put_map(body);
    pn_data_enter(body);
    put_string(body, "durable");
    pn_data_put_bool(body, true);
    pn_data_exit(body);
  } else {
    pn_data_put_null(body);
  }
  if (pn_delivery_t* delivery = send_message(requests_, request.get(), address_.size(), sent_))
    pn_delivery_settle(delivery);
}

}  // namespace covey::agents
