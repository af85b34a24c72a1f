#include "agents/amqp/connection.h"

#include <fmt/core.h>
#include <proton/engine.h>
#include <proton/proactor.h>
#include <proton/sasl.h>
#include <proton/ssl.h>

#include <system_error>

#include "agents/amqp/encoding.h"
#include "store/error.h"
#include "store/store.h"

namespace covey::agents {
namespace {

constexpr std::size_t max_broker_message_bytes = std::size_t{2} << 20;

std::string condition_text(pn_condition_t* condition) {
  const char* text = pn_condition_get_description(condition);
  if (text == nullptr) text = pn_condition_get_name(condition);
  return text != nullptr ? text : "closed by the broker";
}

}  // namespace

void AmqpConnection::open() {
  proactor_ = pn_proactor();
  if (proactor_ == nullptr) throw store::Unreachable("no descriptor is left for the broker");
  try {
    thread_ = std::thread([this] { run(); });
  } catch (const std::system_error& error) {
    pn_proactor_free(proactor_);
    throw store::Unreachable(fmt::format("no thread is left for the broker: {}", error.what()));
  }
}

void AmqpConnection::close() {
  std::unique_lock lock(mutex_);
  closing_ = true;
  wake();
  changed_.wait_for(lock, std::chrono::seconds(1), [&] { return failed(); });
  lock.unlock();
  pn_proactor_interrupt(proactor_);
  thread_.join();
  pn_proactor_free(proactor_);
}

pn_link_t* AmqpConnection::attach(pn_connection_t* connection, bool sending) {
  pn_session_t* session = pn_session(connection);
  pn_session_open(session);
  ++sessions_;
  const std::string name = "covey-" + store::random_identity();
  pn_link_t* link = (sending ? pn_sender : pn_receiver)(session, name.c_str());
  pn_terminus_t* queue = sending ? pn_link_target(link) : pn_link_source(link);
  pn_terminus_set_address(queue, address_.c_str());
  // Without this capability Artemis would make a topic, which gives each node a copy of every job.
  put_symbol(pn_terminus_capabilities(queue), "queue");
  // The queue outlives a restart of the broker. Each message says whether it does too.
  pn_terminus_set_durability(queue, PN_DELIVERIES);
  pn_link_set_snd_settle_mode(link, PN_SND_UNSETTLED);
  pn_link_set_max_message_size(link, max_broker_message_bytes);
  pn_link_open(link);
  return link;
}

void AmqpConnection::wake() {
  if (connection_ != nullptr) pn_connection_wake(connection_);
}

void AmqpConnection::fail(const std::string& cause) {
  const std::string vhost = url_.vhost.empty() ? "" : ", virtual host " + url_.vhost;
  if (!failed()) failure_ = fmt::format("broker {}:{}{}: {}", url_.host, url_.port, vhost, cause);
  changed_.notify_all();
}

void AmqpConnection::run() {
  connect();
  while (!interrupted_) {
    pn_event_batch_t* batch = pn_proactor_wait(proactor_);
    std::unique_lock lock(mutex_);
    bool ours = false;
    while (pn_event_t* event = pn_event_batch_next(batch)) {
      ours |= pn_event_connection(event) != nullptr;
      handle(event);
    }
    if (ours && connection_ != nullptr) advance();
    changed_.notify_all();
    lock.unlock();
    pn_proactor_done(proactor_, batch);
  }
}

void AmqpConnection::advance() {
  if (declaration_pending() && !failed()) {
    if (const std::string refusal = declaration_->advance(); !refusal.empty()) fail(refusal);
  }
  if (ready()) serve(connection_);
  if (closing_ || failed()) pn_connection_close(connection_);
}

void AmqpConnection::on_open(pn_connection_t* connection) {
  const std::optional<int> rabbitmq = rabbitmq_version(connection);
  if (!rabbitmq) {
    if (!url_.vhost.empty()) fail("it is not RabbitMQ, so leave vhost out of its URL");
    address_ = url_.queue;
    return;
  }
  const RabbitAddress address = rabbitmq_address(url_.queue, *rabbitmq);
  address_ = address.text;
  if (address.declare) declaration_.emplace(connection, address_);
}

void AmqpConnection::connect() {
  pn_connection_t* connection = pn_connection();
  pn_connection_set_container(connection, ("covey-" + store::random_identity()).c_str());
  // RabbitMQ takes the virtual host from the open frame's host name.
  pn_connection_set_hostname(connection,
                             (url_.vhost.empty() ? url_.host : "vhost:" + url_.vhost).c_str());
  pn_transport_t* transport = pn_transport();
  pn_transport_set_idle_timeout(transport, broker_patience.count());
  pn_sasl_set_allow_insecure_mechs(pn_sasl(transport), true);
  pn_sasl_allowed_mechs(pn_sasl(transport), url_.user.empty() ? "ANONYMOUS" : "PLAIN");
  if (!url_.user.empty()) {
    pn_connection_set_user(connection, url_.user.c_str());
    pn_connection_set_password(connection, url_.password.c_str());
  }
  // The default domain checks the certificate and the host's name against the system's authorities.
  if (url_.tls && (pn_ssl_init(pn_ssl(transport), nullptr, nullptr) != 0 ||
                   pn_ssl_set_peer_hostname(pn_ssl(transport), url_.host.c_str()) != 0)) {
    pn_transport_free(transport);
    pn_connection_free(connection);
    const std::lock_guard lock(mutex_);
    return fail("TLS could not be set up");
  }
  pn_proactor_connect2(proactor_, connection, transport, (url_.host + ":" + url_.port).c_str());
  const std::lock_guard lock(mutex_);
  connection_ = connection;
}

void AmqpConnection::handle(pn_event_t* event) {
  switch (pn_event_type(event)) {
    case PN_CONNECTION_REMOTE_OPEN:
      return on_open(pn_event_connection(event));
    case PN_DELIVERY:
      if (declaration_ && declaration_->owns(pn_event_link(event))) return;
      return on_delivery(pn_event_delivery(event));
    case PN_LINK_REMOTE_CLOSE:
    case PN_LINK_REMOTE_DETACH:
      if ((pn_session_state(pn_event_session(event)) & PN_LOCAL_CLOSED) != 0) return;
      return fail(condition_text(pn_link_remote_condition(pn_event_link(event))));
    case PN_SESSION_REMOTE_CLOSE: {
      pn_session_t* session = pn_event_session(event);
      --sessions_;
      if ((pn_session_state(session) & PN_LOCAL_CLOSED) != 0) return pn_session_free(session);
      return fail(condition_text(pn_session_remote_condition(session)));
    }
    case PN_CONNECTION_REMOTE_CLOSE:
      return fail(condition_text(pn_connection_remote_condition(pn_event_connection(event))));
    case PN_TRANSPORT_CLOSED:
      connection_ = nullptr;
      return fail(condition_text(pn_transport_condition(pn_event_transport(event))));
    case PN_PROACTOR_INTERRUPT:
      interrupted_ = true;
      return;
    default:
      return;
  }
}

}  // namespace covey::agents
