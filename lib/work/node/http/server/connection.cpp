#include "http/server/connection.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <asio/post.hpp>

#include "config/text.h"

namespace covey::http {
namespace {

using namespace std::chrono_literals;

/// The time for TLS and the head together, and the most that a body may fall behind its pace.
constexpr Duration caller_patience = 10s;
/// An answer may fall further behind, because a reader's buffers make even steady reading show only
/// in large steps.
constexpr Duration reader_patience = 60s;
constexpr std::size_t least_bytes_per_second = 4096;
/// This outlasts a reader who holds memory and has stopped.
constexpr Duration memory_patience = 90s;
constexpr Duration memory_retry_pause = 200ms;
constexpr Duration reader_check_pause = 1s;
constexpr Duration thread_patience = 30s;

constexpr std::size_t small_read_bytes = std::size_t{4} << 10;
constexpr std::size_t large_read_bytes = std::size_t{64} << 10;

SocketEnd socket_end(const asio::ip::tcp::endpoint& endpoint) {
  return {endpoint.address().to_string(), endpoint.port()};
}

}  // namespace

Connection::Connection(const Shared& shared, asio::ip::tcp::socket socket, bool out_of_descriptors)
    : shared_(shared),
      socket_(std::move(socket)),
      timer_(socket_.get_executor()),
      out_of_descriptors_(out_of_descriptors) {
  if (shared.tls) tls_.emplace(socket_, *shared.tls);
}

void Connection::start() {
  if (!tls_) return receive(&Connection::read_head);
  at(since_ + caller_patience, &Connection::close);
  tls_->async_handshake(asio::ssl::stream_base::server,
                        [self = shared_from_this()](const std::error_code& error) {
                          self->run(error ? &Connection::close : &Connection::read_head);
                        });
}

void Connection::read_head() {
  parser_.read_head(input_) ? admit() : receive(&Connection::read_head);
}

void Connection::admit() {
  std::error_code gone;
  const auto from = socket_.remote_endpoint(gone);
  if (gone) return close();
  const RequestHead& head = parser_.head();
  exchange_ = shared_.router.admit(head, socket_end(from), socket_end(socket_.local_endpoint()));
  if (out_of_descriptors_ && exchange_->route().is_submission()) {
    throw Overloaded("the node is out of file descriptors, and takes no work now");
  }
  start_transfer();
  if (head.is_http_1_0 || config::lower(head.field("expect").value_or("")) != "100-continue") {
    return read_body();
  }
  output_ = Bytes(nullptr, "HTTP/1.1 100 Continue\r\n\r\n");
  send(&Connection::read_body);
}

void Connection::read_body() {
  const bool complete = parser_.read_body(input_, exchange_->received());
  exchange_->check_received();
  if (!complete) return await_body_memory();
  // A length that was counted in characters, or left out, would cut the document short.
  if (exchange_->route().method == "POST" && input_.find_first_not_of("\r\n") != input_.npos) {
    throw Refusal(400, "the body is longer than its headers say");
  }
  request_complete_ = true;
  dispatch();
}

void Connection::await_body_memory() {
  if (!exchange_->reserve_body()) return wait_for_memory(&Connection::await_body_memory);
  // The time that the server kept the caller waiting does not count against the caller.
  if (std::exchange(memory_deadline_, std::nullopt)) start_transfer();
  receive(&Connection::read_body);
}

void Connection::wait_for_memory(Step retry) {
  state_ = State::transferring;
  if (!memory_deadline_) memory_deadline_ = Clock::now() + memory_patience;
  // A caller who has hung up would otherwise get a large document loaded for nothing.
  pollfd hang_up{socket_.native_handle(), POLLRDHUP, 0};
  const bool wanted = ::poll(&hang_up, 1, 0) <= 0;
  if (wanted && Clock::now() < *memory_deadline_)
    return at(Clock::now() + memory_retry_pause, retry);
  respond(error_response(Overloaded("too many large documents are under way")));
}

void Connection::dispatch() {
  claimed_ = std::make_shared<std::atomic<bool>>(false);
  // The task does not own the connection, which must be destroyed on the loop thread.
  const auto task = [weak = weak_from_this(), exchange = std::weak_ptr(exchange_),
                     claimed = claimed_, loop = socket_.get_executor(), &log = shared_.log] {
    if (claimed->exchange(true)) return;
    const std::shared_ptr<Exchange> held = exchange.lock();
    if (!held) return;
    asio::post(loop, [weak, response = held->answer(log)]() mutable {
      if (const auto self = weak.lock()) self->handled(std::move(response));
    });
  };
  shared_.pools.post(exchange_->route(), task);
  state_ = State::handling;
  at(Clock::now() + thread_patience, &Connection::refuse_unhandled);
}

void Connection::refuse_unhandled() {
  if (!claimed_->exchange(true)) throw Overloaded("the node is too busy to begin this request");
}

void Connection::handled(std::optional<Response> response) {
  if (state_ == State::closed) return;
  try {
    response ? respond(std::move(*response)) : wait_for_memory(&Connection::dispatch);
  } catch (const std::bad_alloc&) {
    close();  // No deadline is pending that would end the connection.
  }
}

void Connection::respond(Response response) {
  responding_ = true;
  if (!response.overload.empty()) shared_.on_overload(response.overload);
  if (exchange_) state_ = State::transferring;
  since_ = Clock::now();
  std::string head = response_head(response);
  if (parser_.head().method == "HEAD") response.body = {};
  // A short answer leaves in one packet, and a long one is not copied.
  if (response.body.size() <= small_read_bytes) head += std::exchange(response.body, {}).view();
  output_ = Bytes(std::move(head));
  response_body_ = std::move(response.body);
  send(&Connection::write_response);
}

void Connection::write_response() {
  output_ = std::exchange(response_body_, {});
  output_.empty() ? linger() : send(&Connection::write_response);
}

/// Closing a socket with unread input resets it, and the caller may then lose the answer. So the
/// rest of a refused request is read and dropped, until the caller closes or the time is up.
void Connection::linger() {
  exchange_.reset();
  state_ = State::idle;
  since_ = Clock::now();
  at(since_ + caller_patience, &Connection::close);
  if (tls_ && request_complete_) {
    return tls_->async_shutdown(
        [self = shared_from_this()](const std::error_code&) { self->close(); });
  }
  std::error_code ignored;
  socket_.shutdown(asio::socket_base::shutdown_send, ignored);
  piece_.resize(request_complete_ ? small_read_bytes : large_read_bytes);
  discard_input();
}

void Connection::discard_input() {
  socket_.async_read_some(asio::buffer(piece_),
                          [self = shared_from_this()](const std::error_code& error, std::size_t) {
                            self->run(error ? &Connection::close : &Connection::discard_input);
                          });
}

void Connection::evict() {
  if (!responding_ && !tls_) {
    const Response refusal = error_response(Overloaded("the node has too many connections"));
    const std::string text = response_head(refusal).append(refusal.body.view());
    ::send(socket_.native_handle(), text.data(), text.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  }
  close();
}

void Connection::close() {
  if (std::exchange(state_, State::closed) == State::closed) return;
  std::error_code ignored;
  socket_.close(ignored);
  timer_.cancel();
  shared_.on_closed(shared_from_this());
}

void Connection::run(Step step) {
  if (state_ == State::closed) return;
  try {
    (this->*step)();
  } catch (const std::exception& error) {
    responding_ ? close() : respond(error_response(error));
  }
}

void Connection::receive(Step next) {
  const bool large = exchange_ && exchange_->received().size() > MemoryBudget::free_bytes;
  piece_.resize(large ? large_read_bytes : small_read_bytes);
  at(since_ + caller_patience, &Connection::stop_receiving);
  const auto done = [self = shared_from_this(), next](const std::error_code& error,
                                                      std::size_t bytes) {
    self->received(error, bytes, next);
  };
  tls_ ? tls_->async_read_some(asio::buffer(piece_), done)
       : socket_.async_read_some(asio::buffer(piece_), done);
}

void Connection::received(const std::error_code& error, std::size_t bytes, Step next) {
  if (state_ == State::closed) return;
  if (!error && !timed_out_) {
    input_.append(piece_, 0, bytes);
    note_progress(bytes);
    return run(next);
  }
  if (!parser_.has_begun()) return close();
  respond(error_response(timed_out_ ? Refusal(408, "the request arrived too slowly")
                                    : Refusal(400, "the request broke off")));
}

/// Ends the pending read. Cancelling would miss a TLS read that is between two reads of the socket.
void Connection::stop_receiving() {
  timed_out_ = true;
  std::error_code ignored;
  socket_.shutdown(asio::socket_base::shutdown_receive, ignored);
  at(Clock::now() + caller_patience, &Connection::close);
}

void Connection::send(Step next) {
  watch_reader();
  if (state_ == State::closed) return;
  const auto done = [self = shared_from_this(), next](const std::error_code& error,
                                                      std::size_t bytes) {
    if (error || self->state_ == State::closed) return self->close();
    self->output_ = self->output_.slice(bytes);
    self->undelivered_ += bytes;
    self->output_.empty() ? self->run(next) : self->send(next);
  };
  const asio::const_buffer rest(output_.data(), output_.size());
  tls_ ? tls_->async_write_some(rest, done) : socket_.async_write_some(rest, done);
}

/// Counts what the caller has received as its progress, and closes if it is too far behind. The end
/// of a write would not do, since it comes only when much of the kernel's queue has gone.
void Connection::watch_reader() {
  int queued = 0;
  ::ioctl(socket_.native_handle(), SIOCOUTQ, &queued);
  const std::size_t delivered = undelivered_ - std::min<std::size_t>(undelivered_, queued);
  undelivered_ -= delivered;
  note_progress(delivered);
  const TimePoint deadline = since_ + (exchange_ ? reader_patience : caller_patience);
  if (Clock::now() >= deadline) return close();
  at(std::min(deadline, Clock::now() + reader_check_pause), &Connection::watch_reader);
}

void Connection::at(TimePoint time, Step step) {
  on_timer_ = step;
  timer_.expires_at(time);
  timer_.async_wait([self = shared_from_this()](const std::error_code& cancelled) {
    // A wait that had already expired cannot be cancelled, and may arrive after the timer was
    // reset.
    if (cancelled || self->on_timer_ == nullptr || Clock::now() < self->timer_.expiry()) return;
    self->run(std::exchange(self->on_timer_, nullptr));
  });
}

void Connection::start_transfer() {
  state_ = State::transferring;
  since_ = Clock::now();
}

/// Each byte earns its time at the least pace, but none in advance. So a fast start does not pay
/// for a long trickle.
void Connection::note_progress(std::size_t bytes) {
  if (state_ != State::transferring) return;
  const std::chrono::microseconds earned(bytes * 1'000'000 / least_bytes_per_second);
  since_ = std::min<TimePoint>(since_ + earned, Clock::now());
}

}  // namespace covey::http
