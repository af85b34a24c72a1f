#include "transports/tcp/stream.h"

#include <fmt/core.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "base/byte_order.h"
#include "base/limits.h"
#include "transports/sockets.h"

namespace covey {
namespace {

/// One busy connection yields to the others, and to timers, after this much.
constexpr std::size_t bytes_per_turn = 512 << 10;
/// A frame of the stack, and the router's prefix.
constexpr std::size_t most_stream_frame_bytes = limits::frame_bytes + 8;

}  // namespace

StreamOptions StreamOptions::from(Host& host, const Attributes& attributes,
                                  Environment& environment) {
  StreamOptions options{attributes.duration("sock_conn_timeout"),
                        attributes.duration("handshake_timeout"),
                        attributes.duration("ack_timeout"),
                        attributes.size("send_queue_bytes"),
                        static_cast<int>(attributes.size("send_buf_size")),
                        static_cast<int>(attributes.size("recv_buf_size"))};
  if (const auto settings = TlsSettings::from(attributes)) {
    options.tls = std::make_shared<TlsCredentials>(
        host, *settings,
        [&environment](LogLevel level, std::string_view text) { environment.log(level, text); });
  }
  return options;
}

Stream::Stream(Loop& loop, Descriptor socket, Side side, const StreamOptions& options,
               StreamOwner& owner)
    : socket_(std::move(socket)),
      tls_(options.tls ? options.tls->open(socket_.get(), side == Side::accepted) : nullptr),
      owner_(&owner),
      resume_(loop),
      most_queued_bytes_(options.queue_bytes),
      flush_(loop, [this] { flush(); }) {
  set_option(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
  // Without this timeout, the kernel's growing pauses between retransmissions would keep the
  // connection silent long after the path has healed.
  const auto timeout = std::chrono::duration_cast<std::chrono::milliseconds>(options.ack_timeout);
  set_option(socket_, IPPROTO_TCP, TCP_USER_TIMEOUT, static_cast<int>(timeout.count()));
  if (options.send_buffer > 0) set_option(socket_, SOL_SOCKET, SO_SNDBUF, options.send_buffer);
  if (options.receive_buffer > 0)
    set_option(socket_, SOL_SOCKET, SO_RCVBUF, options.receive_buffer);
  resume_.start({}, [this] { read(); });
}

Stream::~Stream() {
  tls_ ? write_sealed() : write_plain();
  // Closing with unread bytes would reset the connection, and so discard those just written.
  recv(socket_.get(), nullptr, bytes_per_turn, MSG_TRUNC);
}

void Stream::hand_to(StreamOwner& owner) {
  owner_ = &owner;
  most_frame_bytes_ = most_stream_frame_bytes;
}

bool Stream::send(Frame frame) {
  if (finishing_ || queue_.bytes() > most_queued_bytes_) return false;
  queue_.push(std::move(frame));
  flush_.request();
  return true;
}

void Stream::finish() {
  finishing_ = true;
  flush_.request();
}

void Stream::read() {
  const std::uint64_t enough = received_bytes_ + bytes_per_turn;
  Progress progress = Progress::more;
  do {
    progress = read_once();
    if (progress == Progress::ended) return;
  } while (progress == Progress::more && received_bytes_ < enough);

  if (tls_) flush_.request();  // The handshake may have something to say, or be over.
  if (progress == Progress::more) {
    resume_.start({}, [this] { read(); });
  } else {
    socket_.when_readable([this] { read(); });
  }
}

/// The rest of a frame is read straight into its own buffer, and only what follows it is copied.
/// So large frames are hardly copied, and no frame holds the memory of another.
Stream::Progress Stream::read_once() {
  std::array<char, 16'384> scratch;
  const std::size_t missing = frame_.size() - filled_;
  const std::size_t ahead = frame_.size() >= scratch.size() ? 256 : scratch.size();
  std::optional<std::size_t> count;
  if (tls_) {
    count = missing > 0 ? tls_->read(frame_.data() + filled_, missing)
                        : tls_->read(scratch.data(), scratch.size());
  } else {
    iovec vectors[] = {{frame_.data() + filled_, missing}, {scratch.data(), ahead}};
    msghdr message{};
    message.msg_iov = vectors;
    message.msg_iovlen = 2;
    const ssize_t result = recvmsg(socket_.get(), &message, 0);
    if (result > 0 || (result < 0 && errno == EAGAIN)) count = std::max<ssize_t>(result, 0);
  }
  if (!count) {
    end(tls_ ? tls_->fault() : "");
    return Progress::ended;
  }
  if (*count == 0) return Progress::drained;

  received_bytes_ += *count;
  const std::size_t direct = std::min(*count, missing);
  filled_ += direct;
  if (!deliver_if_whole() || !take({scratch.data(), *count - direct})) return Progress::ended;
  return tls_ || *count == missing + ahead ? Progress::more : Progress::drained;
}

bool Stream::take(std::string_view bytes) {
  while (!bytes.empty()) {
    if (length_.size() < FrameQueue::length_bytes) {
      const std::string_view part = bytes.substr(0, FrameQueue::length_bytes - length_.size());
      length_ += part;
      bytes.remove_prefix(part.size());
      if (length_.size() == FrameQueue::length_bytes && !begin_frame()) return false;
    } else {
      const std::size_t count = bytes.copy(frame_.data() + filled_, frame_.size() - filled_);
      filled_ += count;
      bytes.remove_prefix(count);
    }
    if (!deliver_if_whole()) return false;
  }
  return true;
}

bool Stream::begin_frame() {
  const std::size_t size = load_integer<std::uint32_t>(length_.data());
  if (size <= most_frame_bytes_) {
    frame_ = Buffer(size);
    return true;
  }
  const bool tls_record = (length_[0] == 0x15 || length_[0] == 0x16) && length_[1] == 0x03;
  if (most_frame_bytes_ == most_stream_frame_bytes) {
    end(fmt::format("it sent a frame of {} bytes, and the limit is {}", size, most_frame_bytes_));
  } else {
    end(tls_record ? "it uses TLS, and this end does not" : "it does not speak Covey's protocol");
  }
  return false;
}

bool Stream::deliver_if_whole() {
  if (length_.size() < FrameQueue::length_bytes || filled_ < frame_.size()) return true;
  length_.clear();
  const auto alive = lifetime_.watch();
  owner_->received(*this, frame_.freeze(std::exchange(filled_, 0)));
  return !alive.expired();
}

void Stream::end(const std::string& fault) {
  owner_->closed(*this, std::string(fault));  // A copy, as the original may go with the stream.
}

void Stream::flush() {
  if (blocked_) return;
  blocked_ = !(tls_ ? write_sealed() : write_plain());
  if (blocked_) {
    socket_.when_writable([this] {
      blocked_ = false;
      flush();
    });
  } else if (finishing_ && queue_.empty()) {
    shutdown(socket_.get(), SHUT_WR);
  }
}

bool Stream::write_plain() {
  std::array<iovec, 192> vectors;
  while (!queue_.empty()) {
    const auto written = write_some(queue_.gather(vectors));
    if (!written) return false;
    queue_.consume(*written);
  }
  return true;
}

bool Stream::write_sealed() {
  std::string& sealed = tls_->output();
  while (true) {
    while (sealed_written_ < sealed.size()) {
      iovec rest{sealed.data() + sealed_written_, sealed.size() - sealed_written_};
      const auto written = write_some({&rest, 1});
      if (!written) return false;
      sealed_written_ += *written;
    }
    sealed.clear();
    sealed_written_ = 0;
    if (queue_.empty() || !tls_->established()) return true;

    // Small parts are gathered into one TLS record; large ones are encrypted without being copied
    // first.
    std::array<iovec, 192> vectors;
    std::string small;
    std::size_t taken = 0;
    for (const iovec& vector : queue_.gather(vectors)) {
      const std::string_view part(static_cast<const char*>(vector.iov_base), vector.iov_len);
      if (part.size() < 4096) {
        small += part;
      } else {
        if (!small.empty()) tls_->write(std::exchange(small, {}));
        tls_->write(part);
      }
      taken += part.size();
      if (taken >= bytes_per_turn / 4) break;
    }
    if (!small.empty()) tls_->write(small);
    queue_.consume(taken);
  }
}

std::optional<std::size_t> Stream::write_some(std::span<iovec> vectors) {
  msghdr message{};
  message.msg_iov = vectors.data();
  message.msg_iovlen = vectors.size();
  const ssize_t written = sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
  if (written >= 0) return written;
  if (errno == EAGAIN) return std::nullopt;
  // The reading side reports the end, once it has delivered what arrived before it.
  shutdown(socket_.get(), SHUT_RDWR);
  std::size_t lost = 0;
  for (const iovec& vector : vectors) lost += vector.iov_len;
  return lost;
}

}  // namespace covey
