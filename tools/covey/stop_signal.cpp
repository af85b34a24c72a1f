#include "stop_signal.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <system_error>

namespace covey::tool {
namespace {

std::atomic<int> stop_descriptor = -1;

void on_stop_signal(int /*signal*/) {
  const int saved = errno;
  eventfd_write(stop_descriptor, 1);
  errno = saved;
}

void set_signal_handler(int signal, void (*handler)(int), unsigned flags) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(SA_RESTART | flags);
  sigaction(signal, &action, nullptr);
}

}  // namespace

StopSignal::StopSignal() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
  stop_descriptor = descriptor_;
  set_signal_handler(SIGTERM, on_stop_signal, 0);
  set_signal_handler(SIGINT, on_stop_signal, SA_RESETHAND);
}

StopSignal::~StopSignal() {
  set_signal_handler(SIGTERM, SIG_DFL, 0);
  set_signal_handler(SIGINT, SIG_DFL, 0);
  stop_descriptor = -1;
  close(descriptor_);
}

void StopSignal::request() {
  eventfd_write(descriptor_, 1);
}

void StopSignal::wait() const {
  while (!wait_for(std::chrono::hours(1))) {
  }
}

bool StopSignal::wait_for(Duration timeout) const {
  const TimePoint deadline = Clock::now() + timeout;
  do {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    pollfd watched{descriptor_, POLLIN, 0};
    if (poll(&watched, 1, static_cast<int>(std::clamp<long>(left, 0, 60'000))) > 0) return true;
  } while (Clock::now() < deadline);
  return false;
}

}  // namespace covey::tool
