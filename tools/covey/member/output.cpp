#include "member/output.h"

#include <poll.h>

#include <mutex>

#include "base/owned_descriptor.h"

namespace covey::tool {

bool write_output(std::string_view text) {
  static std::mutex writing;
  const std::lock_guard lock(writing);
  while (!text.empty()) {
    const ssize_t written = write(STDOUT_FILENO, text.data(), text.size());
    if (written < 0 && errno == EPIPE) return false;
    if (written < 0 && (errno == EINTR || errno == EAGAIN)) {
      pollfd output{STDOUT_FILENO, POLLOUT};
      poll(&output, 1, -1);
    } else {
      text.remove_prefix(checked(written, "writing standard output"));
    }
  }
  return true;
}

void await_output_closed(int stop) {
  pollfd watched[] = {{stop, POLLIN}, {STDOUT_FILENO, 0}};
  while (poll(watched, 2, -1) < 0 && errno == EINTR) {
  }
}

}  // namespace covey::tool
