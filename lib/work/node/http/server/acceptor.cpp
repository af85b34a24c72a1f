#include "http/server/acceptor.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <netinet/tcp.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <asio/ip/v6_only.hpp>

#include "http/server/server.h"

namespace covey::http {
namespace {

constexpr rlim_t most_connections = 1024;
constexpr rlim_t least_connections = 16;
constexpr std::size_t spare_descriptors = 4;
constexpr Duration accept_pause = std::chrono::milliseconds(10);
/// A connection gets this long to send its request before another may take its place.
constexpr Duration least_stay = std::chrono::milliseconds(250);
/// The kernel would otherwise queue megabytes for each slow reader, and hide how slow it is.
constexpr int most_unsent_bytes = 128 << 10;

}  // namespace

std::size_t Acceptor::connection_limit() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return std::clamp(descriptors.rlim_cur / 4, least_connections, most_connections);
}

Acceptor::Acceptor(asio::io_context& loop, const node::AdminOptions& options, std::size_t limit,
                   Connection::Shared shared)
    : limit_(limit), shared_(std::move(shared)), socket_(loop), timer_(loop) {
  shared_.on_closed = std::bind_front(&Acceptor::closed, this);
  shared_.on_overload = [this](const std::string& cause) {
    warn(warned_of_overload_, "the HTTP API refuses requests with 503: " + cause);
  };
  try {
    listen(options);
  } catch (const std::system_error& error) {
    throw Error(fmt::format("cannot listen at {}: {}; see admin.host and node.basePort",
                            url_of(options), error.code().message()));
  }
  refill_spares();
  await_caller();
}

Acceptor::~Acceptor() {
  for (const int spare : spares_) ::close(spare);
}

/// Listens at the first of the host's addresses that this machine has.
void Acceptor::listen(const node::AdminOptions& options) {
  asio::ip::tcp::resolver resolver(socket_.get_executor());
  std::error_code error;
  for (const auto& address : resolver.resolve(options.host, std::to_string(options.port),
                                              asio::ip::resolver_base::numeric_service)) {
    protocol_ = address.endpoint().protocol();
    socket_.close();
    socket_.open(protocol_, error);
    if (error) continue;
    socket_.set_option(asio::socket_base::reuse_address(true));
    if (protocol_ == asio::ip::tcp::v6()) socket_.set_option(asio::ip::v6_only(false));
    socket_.bind(address.endpoint(), error);
    // Moving on from a port that is taken would let two nodes share one name and port unnoticed.
    if (!error || error == asio::error::address_in_use) break;
  }
  if (error) throw std::system_error(error);
  fcntl(socket_.native_handle(), F_SETFD, FD_CLOEXEC);
  socket_.non_blocking(true);
  socket_.listen();
}

// This waits first, because without a free descriptor `accept` fails even if nobody is calling.
void Acceptor::await_caller() {
  socket_.async_wait(asio::socket_base::wait_read, [this](const std::error_code&) {
    if (!socket_.is_open()) return;
    try {
      if (accept_one()) return await_caller();
    } catch (const std::exception& error) {
      warn(warned_of_failure_, fmt::format("cannot serve an HTTP connection: {}", error.what()));
    }
    timer_.expires_after(accept_pause);
    timer_.async_wait([this](const std::error_code&) {
      if (socket_.is_open()) await_caller();
    });
  });
}

bool Acceptor::accept_one() {
  if (connections_.size() >= limit_) {
    warn(warned_of_limit_, fmt::format("the HTTP API is at its limit of {} connections, and closes "
                                       "those that have waited longest for their callers",
                                       limit_));
    if (!evict_one()) return false;
  }
  const auto accept = [this] {
    return ::accept4(socket_.native_handle(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
  };
  refill_spares();
  int descriptor = accept();
  const bool out_of_descriptors = descriptor < 0 && (errno == EMFILE || errno == ENFILE);
  if (out_of_descriptors) {
    warn(warned_of_failure_,
         "the node is out of file descriptors, so the HTTP API answers "
         "submissions with 503; see ulimit -n");
    if (!free_descriptor()) return false;
    descriptor = accept();
  }
  if (descriptor < 0) return errno == EAGAIN || errno == ECONNABORTED;
  serve(descriptor, out_of_descriptors);
  return true;
}

void Acceptor::serve(int descriptor, bool out_of_descriptors) {
  asio::ip::tcp::socket socket(socket_.get_executor());
  std::error_code error;
  socket.assign(protocol_, descriptor, error);
  if (error) {
    ::close(descriptor);
    throw std::system_error(error);
  }
  socket.set_option(asio::ip::tcp::no_delay(true), error);
  setsockopt(descriptor, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &most_unsent_bytes,
             sizeof most_unsent_bytes);
  const auto connection =
      std::make_shared<Connection>(shared_, std::move(socket), out_of_descriptors);
  connections_.insert(connection);
  connection->start();
}

/// A transfer gives way only if it is behind its pace, and transfers outnumber the idle
/// connections. So callers without a token cannot displace a good upload, nor slow uploads keep out
/// a probe.
bool Acceptor::evict_one() {
  using State = Connection::State;
  const auto count = [this](State state) {
    return std::ranges::count(connections_, state, &Connection::state);
  };
  const auto oldest = [this](State state) {
    std::shared_ptr<Connection> found;
    TimePoint before = Clock::now() - least_stay;
    for (const auto& connection : connections_) {
      if (connection->state() != state || connection->since() >= before) continue;
      found = connection;
      before = connection->since();
    }
    return found;
  };
  std::shared_ptr<Connection> evicted = oldest(State::idle);
  if (!evicted && count(State::transferring) > count(State::idle))
    evicted = oldest(State::transferring);
  if (evicted) evicted->evict();
  return evicted != nullptr;
}

bool Acceptor::free_descriptor() {
  // The descriptor of a closed connection becomes a spare.
  if (spares_.empty()) evict_one();
  if (spares_.empty()) return false;
  ::close(spares_.back());
  spares_.pop_back();
  return true;
}

void Acceptor::refill_spares() {
  while (spares_.size() < spare_descriptors) {
    const int spare = ::eventfd(0, EFD_CLOEXEC);
    if (spare < 0) return;
    spares_.push_back(spare);
  }
}

void Acceptor::closed(const std::shared_ptr<Connection>& connection) {
  connections_.erase(connection);
  refill_spares();
  if (!socket_.is_open() && connections_.empty()) timer_.cancel();
}

void Acceptor::stop(Duration grace) {
  socket_.close();
  timer_.cancel();
  for (const auto& connection : std::set(connections_)) {
    if (connection->answered()) connection->close();
  }
  if (connections_.empty()) return;
  timer_.expires_after(grace);
  timer_.async_wait([this](const std::error_code&) {
    for (const auto& connection : std::set(connections_)) connection->close();
  });
}

/// Logs at most once a minute.
void Acceptor::warn(TimePoint& last, const std::string& text) const {
  if (Clock::now() - std::chrono::minutes(1) < last) return;
  last = Clock::now();
  shared_.log(LogLevel::warning, text);
}

}  // namespace covey::http
