#include "bench/idle_handler.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <sys/socket.h>

#include <array>
#include <vector>

#include "http/server/message.h"

namespace covey::tool {
namespace {

void answer_until_closed(const OwnedDescriptor& connection) {
  constexpr std::string_view answer = "HTTP/1.1 204 No Content\r\n\r\n";
  std::string input;
  std::array<char, 4096> buffer{};
  const auto receive = [&] {
    const ssize_t got = ::recv(connection.get(), buffer.data(), buffer.size(), 0);
    if (got > 0) input.append(buffer.data(), got);
    return got > 0;
  };
  while (receive()) {
    http::RequestParser parser;
    std::string body;
    while (!parser.read_head(input)) {
      if (!receive()) return;
    }
    while (!parser.read_body(input, body)) {
      if (!receive()) return;
    }
    ::send(connection.get(), answer.data(), answer.size(), MSG_NOSIGNAL);
  }
}

void accept_until_shut(int listener) {
  std::vector<std::jthread> threads;
  for (int accepted = 0; (accepted = ::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
    threads.emplace_back([connection = OwnedDescriptor(accepted)] {
      try {
        answer_until_closed(connection);
      } catch (const http::Refusal&) {  // NOLINT(bugprone-empty-catch): it is no client of ours
      }
    });
  }
}

}  // namespace

IdleHandler::IdleHandler()
    : listener_(checked(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket")) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  checked(::bind(listener_.get(), generic, size), "bind");
  checked(::listen(listener_.get(), SOMAXCONN), "listen");
  checked(::getsockname(listener_.get(), generic, &size), "getsockname");
  url_ = fmt::format("http://127.0.0.1:{}/", ntohs(address.sin_port));
  acceptor_ = std::jthread(accept_until_shut, listener_.get());
}

IdleHandler::~IdleHandler() {
  ::shutdown(listener_.get(), SHUT_RDWR);
}

}  // namespace covey::tool
