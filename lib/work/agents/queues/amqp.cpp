#include "agents/queues/amqp.h"

#include <fmt/core.h>
#include <proton/engine.h>
#include <proton/message.h>
#include <proton/proactor.h>
#include <proton/sasl.h>
#include <proton/ssl.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "store/error.h"
#include "store/store.h"

namespace covey::agents {
namespace {

using ProtonMessage = std::unique_ptr<pn_message_t, void (*)(pn_message_t*)>;

constexpr std::chrono::milliseconds broker_patience = std::chrono::seconds(15);
constexpr std::size_t max_broker_message_bytes = std::size_t{2} << 20;
/// An encoded message needs at most this many bytes beside its body.
constexpr std::size_t section_bytes = 256;

std::string condition_text(pn_condition_t* condition) {
  const char* text = pn_condition_get_description(condition);
  if (text == nullptr) text = pn_condition_get_name(condition);
  return text != nullptr ? text : "closed by the broker";
}

}  // namespace

std::string AmqpConnection::failure() {
  const std::lock_guard lock(mutex_);
  return failure_;
}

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
  pn_terminus_set_address(queue, url_.queue.c_str());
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
  if (!failed()) failure_ = fmt::format("broker {}:{}: {}", url_.host, url_.port, cause);
  changed_.notify_all();
}

void AmqpConnection::check() const {
  if (failed()) throw store::Unreachable(failure_);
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
    if (ours && connection_ != nullptr) {
      if (!failed()) serve(connection_);
      if (closing_ || failed()) pn_connection_close(connection_);
    }
    changed_.notify_all();
    lock.unlock();
    pn_proactor_done(proactor_, batch);
  }
}

void AmqpConnection::connect() {
  pn_connection_t* connection = pn_connection();
  pn_connection_set_container(connection, ("covey-" + store::random_identity()).c_str());
  pn_connection_set_hostname(connection, url_.host.c_str());
  pn_transport_t* transport = pn_transport();
  pn_transport_set_idle_timeout(transport, broker_patience.count());
  pn_sasl_set_allow_insecure_mechs(pn_sasl(transport), true);
  pn_sasl_allowed_mechs(pn_sasl(transport), url_.user.empty() ? "ANONYMOUS" : "PLAIN");
  if (!url_.user.empty()) {
    pn_connection_set_user(connection, url_.user.c_str());
    pn_connection_set_password(connection, url_.password.c_str());
  }
  // The default domain checks the certificate and the host's name against the system's authorities.
  if (url_.tls && pn_ssl_init(pn_ssl(transport), nullptr, nullptr) != 0) {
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
    case PN_DELIVERY:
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

AmqpSender::AmqpSender(BrokerUrl url, bool durable, bool pooling)
    : AmqpConnection(std::move(url)), durable_(durable), pooling_(pooling) {
  open();
}

bool AmqpSender::send(std::vector<std::string> bodies) {
  const TimePoint start = Clock::now();
  std::unique_lock lock(mutex_);
  check();
  bodies_ = std::move(bodies);
  sent_ = accepted_ = 0;
  wake();
  while (accepted_ < bodies_.size()) {
    const std::size_t before = accepted_;
    if (!changed_.wait_for(lock, broker_patience, [&] { return accepted_ > before || failed(); })) {
      fail(fmt::format("no message was accepted for {} ms", broker_patience.count()));
    }
    check();
  }
  // The next session would reuse this one's AMQP channel, and a late reply to this session's close
  // would then close the new one. So wait for that reply. RabbitMQ sometimes never sends it, so
  // wait only as long as the sending above took.
  return pooling_ ||
         changed_.wait_for(lock, Clock::now() - start, [&] { return sessions_ == 0 || failed(); });
}

void AmqpSender::on_delivery(pn_delivery_t* delivery) {
  const std::uint64_t state = pn_delivery_remote_state(delivery);
  if (state == 0 || state == PN_RECEIVED) return;
  if (state == PN_ACCEPTED) {
    ++accepted_;
  } else {
    fail("a message was refused");
  }
  pn_delivery_settle(delivery);
  if (!pooling_ && accepted_ == bodies_.size()) {
    pn_session_close(pn_link_session(std::exchange(link_, nullptr)));
  }
}

void AmqpSender::serve(pn_connection_t* connection) {
  if (sent_ == bodies_.size()) return;
  if (link_ == nullptr) link_ = attach(connection, true);
  const ProtonMessage message(pn_message(), pn_message_free);
  std::string encoded;
  for (; sent_ < bodies_.size() && pn_link_credit(link_) > 0; ++sent_) {
    const std::string& body = bodies_[sent_];
    pn_message_clear(message.get());
    pn_message_set_durable(message.get(), durable_);
    pn_message_set_inferred(message.get(), true);  // A data section: a JMS BytesMessage.
    pn_data_put_binary(pn_message_body(message.get()), pn_bytes(body.size(), body.data()));
    std::size_t size = body.size() + section_bytes;
    encoded.resize(size);
    if (pn_message_encode(message.get(), encoded.data(), &size) != 0) {
      return fail("a message could not be encoded");
    }
    ++tag_;
    pn_delivery(link_, pn_dtag(reinterpret_cast<const char*>(&tag_), sizeof tag_));
    pn_link_send(link_, encoded.data(), size);
    pn_link_advance(link_);
  }
}

AmqpReceiver::AmqpReceiver(BrokerUrl url) : AmqpConnection(std::move(url)) {
  open();
}

void AmqpReceiver::set_open(bool open) {
  const std::lock_guard lock(mutex_);
  open_ = open;
  wake();
  changed_.notify_all();
}

std::vector<AmqpReceiver::Message> AmqpReceiver::receive(std::size_t most, Duration patience) {
  std::unique_lock lock(mutex_);
  wanted_ += most;
  wake();
  changed_.wait_for(lock, patience, [&] { return !arrived_.empty() || !open_ || failed(); });
  wanted_ -= most;
  check();
  std::vector<Message> messages;
  for (; open_ && !arrived_.empty() && messages.size() < most; arrived_.pop_front()) {
    messages.push_back(std::move(arrived_.front()));
  }
  return messages;
}

void AmqpReceiver::settle(std::span<pn_delivery_t* const> receipts, bool accept) {
  if (receipts.empty()) return;
  const std::lock_guard lock(mutex_);
  for (pn_delivery_t* receipt : receipts) verdicts_.emplace_back(receipt, accept);
  wake();
}

void AmqpReceiver::on_delivery(pn_delivery_t* delivery) {
  if (!pn_delivery_readable(delivery)) return;
  if (pn_delivery_aborted(delivery)) return pn_delivery_settle(delivery);
  if (pn_delivery_partial(delivery)) return;
  std::string encoded(pn_delivery_pending(delivery), '\0');
  pn_link_recv(link_, encoded.data(), encoded.size());
  pn_link_advance(link_);
  Message& arrival = arrived_.emplace_back(Message{delivery});
  const ProtonMessage message(pn_message(), pn_message_free);
  if (pn_message_decode(message.get(), encoded.data(), encoded.size()) != 0) return;
  pn_data_t* body = pn_message_body(message.get());
  pn_data_rewind(body);
  if (pn_data_next(body) && pn_data_type(body) == PN_BINARY) {
    const pn_bytes_t bytes = pn_data_get_binary(body);
    arrival.body.assign(bytes.start, bytes.size);
  }
}

void AmqpReceiver::serve(pn_connection_t* connection) {
  if (link_ == nullptr) link_ = attach(connection, false);
  for (; !open_ && !arrived_.empty(); arrived_.pop_front()) {
    verdicts_.emplace_back(arrived_.front().receipt, false);
  }
  for (const auto& [delivery, accept] : verdicts_) {
    pn_delivery_update(delivery, accept ? PN_ACCEPTED : PN_RELEASED);
    pn_delivery_settle(delivery);
  }
  verdicts_.clear();
  const std::size_t coming = arrived_.size() + std::max(pn_link_credit(link_), 0);
  if (open_ && wanted_ > coming) pn_link_flow(link_, static_cast<int>(wanted_ - coming));
}

}  // namespace covey::agents
