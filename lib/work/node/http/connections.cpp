#include "http/connections.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <filesystem>
#include <string>

namespace covey::http {
namespace {

bool is_tcp_socket_at(int descriptor, int port) {
  int protocol = 0;
  socklen_t size = sizeof protocol;
  if (getsockopt(descriptor, SOL_SOCKET, SO_PROTOCOL, &protocol, &size) != 0) return false;
  sockaddr_in6 local{};  // An IPv4 address has its port in the same place.
  size = sizeof local;
  return protocol == IPPROTO_TCP &&
         getsockname(descriptor, reinterpret_cast<sockaddr*>(&local), &size) == 0 &&
         ntohs(local.sin6_port) == port;
}

}  // namespace

void OpenConnections::opened() {
  const std::lock_guard lock(mutex_);
  ++count_;
}

void OpenConnections::closed() {
  const std::lock_guard lock(mutex_);
  if (--count_ == 0) none_.notify_all();
}

void OpenConnections::await_none(std::chrono::milliseconds limit) {
  std::unique_lock lock(mutex_);
  none_.wait_for(lock, limit, [this] { return count_ == 0; });
}

void hang_up_on_callers(int port) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    const int descriptor = std::stoi(entry.path().filename().string());
    if (is_tcp_socket_at(descriptor, port)) shutdown(descriptor, SHUT_RDWR);
  }
}

}  // namespace covey::http
