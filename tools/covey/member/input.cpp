#include "member/input.h"

#include <poll.h>

#include <string>
#include <utility>

#include "base/owned_descriptor.h"

namespace covey::tool {
namespace {

/// Waits until either descriptor can be read. Returns true if the first can.
bool await_either(int first, int second) {
  pollfd watched[] = {{first, POLLIN}, {second, POLLIN}};
  while (poll(watched, 2, -1) < 0 && errno == EINTR) {
  }
  return watched[0].revents != 0;
}

/// Finds the lines of a stream that arrives in arbitrary parts.
class LineSplitter {
 public:
  LineSplitter(std::size_t limit, const LineHandler& handle) : limit_(limit), handle_(handle) {}

  void feed(std::string_view part) {
    for (std::size_t end; (end = part.find('\n')) != std::string_view::npos;) {
      if (begun_.empty()) {
        pass(part.substr(0, end));
      } else {
        keep(part.substr(0, end));
        finish();
      }
      part.remove_prefix(end + 1);
    }
    keep(part);
  }

  /// Passes on the last line, if the input ended without a line break.
  void finish() {
    if (!begun_.empty()) pass(std::exchange(begun_, {}));
  }

 private:
  void keep(std::string_view part) { begun_ += part.substr(0, limit_ + 8 - begun_.size()); }

  void pass(std::string_view line) {
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    if (++number_ == 1 && line.starts_with(byte_order_mark)) line.remove_prefix(3);
    if (line.ends_with('\r')) line.remove_suffix(1);
    handle_(line, number_);
  }

  const std::size_t limit_;
  const LineHandler& handle_;
  std::string begun_;
  std::uint64_t number_ = 0;
};

}  // namespace

void read_input_lines(std::size_t limit, int stop, const LineHandler& handle) {
  LineSplitter splitter(limit, handle);
  std::string part(std::size_t{64} << 10, '\0');
  while (!await_either(stop, STDIN_FILENO)) {
    const ssize_t got = read(STDIN_FILENO, part.data(), part.size());
    if (got < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    // nohup leaves standard input unreadable, which means that there is no input.
    if (got < 0 && errno == EBADF) return;
    if (checked(got, "reading standard input") == 0) return splitter.finish();
    splitter.feed({part.data(), static_cast<std::size_t>(got)});
  }
}

}  // namespace covey::tool
