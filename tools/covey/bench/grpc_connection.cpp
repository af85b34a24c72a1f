#include "bench/grpc_connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <nghttp2/nghttp2.h>
#include <poll.h>

#include <array>
#include <optional>

#include "base/byte_order.h"

namespace covey::tool {
namespace {

/// A byte that says whether the message is compressed, and its length.
constexpr std::size_t grpc_prefix_bytes = 5;

nghttp2_nv header_field(std::string_view name, std::string_view value) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE};
}

}  // namespace

GrpcConnection::GrpcConnection(std::uint16_t port)
    : socket_(checked(socket(AF_INET, SOCK_STREAM, 0), "socket")),
      session_(nullptr, nghttp2_session_del) {
  const sockaddr_in place{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  checked(connect(socket_.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place),
          "connect");
  const int on = 1;
  setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);

  nghttp2_session_callbacks* callbacks = nullptr;
  nghttp2_session_callbacks_new(&callbacks);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(
      callbacks, [](nghttp2_session*, std::uint8_t, std::int32_t stream, const std::uint8_t* data,
                    std::size_t size, void* self) {
        static_cast<GrpcConnection*>(self)->calls_[stream].received.append(data, data + size);
        return 0;
      });
  nghttp2_session_callbacks_set_on_stream_close_callback(
      callbacks, [](nghttp2_session*, std::int32_t stream, std::uint32_t, void* self) {
        const auto entry = static_cast<GrpcConnection*>(self)->calls_.extract(stream);
        entry.mapped().done(entry.mapped().received.erase(0, grpc_prefix_bytes));
        return 0;
      });
  nghttp2_session* session = nullptr;
  nghttp2_session_client_new(&session, callbacks, this);
  nghttp2_session_callbacks_del(callbacks);
  session_.reset(session);
  nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, nullptr, 0);
}

void GrpcConnection::start(const std::string& method, const std::string& request, Done done) {
  const std::array fields{header_field(":method", "POST"),
                          header_field(":scheme", "http"),
                          header_field(":authority", "127.0.0.1"),
                          header_field(":path", method),
                          header_field("content-type", "application/grpc"),
                          header_field("te", "trailers")};
  nghttp2_data_provider body{};
  body.read_callback = [](nghttp2_session*, std::int32_t stream, std::uint8_t* buffer,
                          std::size_t room, std::uint32_t* flags, nghttp2_data_source*,
                          void* self) {
    std::string& unsent = static_cast<GrpcConnection*>(self)->calls_[stream].unsent;
    const std::size_t size = unsent.copy(reinterpret_cast<char*>(buffer), room);
    if (unsent.erase(0, size).empty()) *flags |= NGHTTP2_DATA_FLAG_EOF;
    return static_cast<ssize_t>(size);
  };
  std::string prefix(1, '\0');
  append_integer(prefix, static_cast<std::uint32_t>(request.size()));
  const std::int32_t stream =
      nghttp2_submit_request(session_.get(), nullptr, fields.data(), fields.size(), &body, nullptr);
  if (stream < 0) throw Error(nghttp2_strerror(stream));
  calls_[stream] = {prefix + request, {}, std::move(done)};
}

/// All that is ready leaves in one write.
void GrpcConnection::flush() {
  std::string bytes;
  const std::uint8_t* data = nullptr;
  for (ssize_t size = 0; (size = nghttp2_session_mem_send(session_.get(), &data)) > 0;) {
    bytes.append(data, data + size);
  }
  if (!bytes.empty())
    checked(send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), "send");
}

void GrpcConnection::run(TimePoint deadline, const std::function<bool()>& finished) {
  std::array<std::uint8_t, 65'536> buffer;
  while (!finished() && Clock::now() < deadline) {
    flush();
    pollfd watched{socket_.get(), POLLIN};
    if (poll(&watched, 1, 5) <= 0) continue;
    const ssize_t size = recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (size <= 0 || nghttp2_session_mem_recv(session_.get(), buffer.data(), size) < 0) {
      throw Error("the gRPC connection broke");
    }
  }
}

std::string GrpcConnection::call(const std::string& method, const std::string& request,
                                 Duration timeout) {
  const auto answer = std::make_shared<std::optional<std::string>>();
  start(method, request, [answer](const std::string& bytes) { *answer = bytes; });
  run(Clock::now() + timeout, [&] { return answer->has_value(); });
  return answer->value_or("");
}

}  // namespace covey::tool
