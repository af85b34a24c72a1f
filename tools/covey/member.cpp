#include <fmt/core.h>
#include <poll.h>

#include <csignal>
#include <future>
#include <latch>

#include "base/limits.h"
#include "base/owned_descriptor.h"
#include "command.h"
#include "covey/channel.h"
#include "descriptor_limit.h"
#include "log.h"
#include "member_events.h"
#include "stop_signal.h"

namespace covey::tool {
namespace {

/// Waits until either descriptor can be read. Returns true if the first can.
bool await_either(int first, int second) {
  pollfd watched[] = {{first, POLLIN}, {second, POLLIN}};
  while (poll(watched, 2, -1) < 0 && errno == EINTR) {
  }
  return watched[0].revents != 0;
}

/// Multicasts each line of a stream that arrives in arbitrary parts.
class LineSender {
 public:
  LineSender(Channel& channel, LogSink log) : channel_(channel), log_(std::move(log)) {}

  void feed(std::string_view part) {
    for (std::size_t end; (end = part.find('\n')) != std::string_view::npos;) {
      if (begun_.empty()) {
        send(part.substr(0, end));
      } else {
        keep(part.substr(0, end));
        finish();
      }
      part.remove_prefix(end + 1);
    }
    keep(part);
  }

  /// Sends the last line, if the input ended without a line break.
  void finish() {
    if (!begun_.empty()) send(std::exchange(begun_, {}));
  }

 private:
  /// Adds to the unfinished line. Of a line that is too long, it keeps just enough for the channel
  /// to refuse it.
  void keep(std::string_view part) {
    begun_ += part.substr(0, limits::message_bytes + 8 - begun_.size());
  }

  void send(std::string_view line) {
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    if (++number_ == 1 && line.starts_with(byte_order_mark)) line.remove_prefix(3);
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (channel_.multicast(line, {.timeout = Duration::max()}) == Status::too_large) {
      log_(LogLevel::error, fmt::format("line {} was not sent: it is over the limit of {} MiB",
                                        number_, limits::message_bytes >> 20));
    }
  }

  Channel& channel_;
  LogSink log_;
  std::string begun_;
  std::uint64_t number_ = 0;
};

void multicast_input(Channel& channel, const LogSink& log, int stop) {
  LineSender sender(channel, log);
  std::string part(std::size_t{64} << 10, '\0');
  while (!await_either(stop, STDIN_FILENO)) {
    const ssize_t got = read(STDIN_FILENO, part.data(), part.size());
    if (got < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    // nohup leaves standard input unreadable, which means that there is no input.
    if (got < 0 && errno == EBADF) return;
    if (checked(got, "reading standard input") == 0) return sender.finish();
    sender.feed({part.data(), static_cast<std::size_t>(got)});
  }
}

/// Prints the channel's events until the channel closes, or the reader of standard output goes
/// away.
void print_events(Channel& channel, std::string& text, const std::latch& connecting) {
  for (bool open = true; open; text.clear()) {
    open = channel.poll(Duration::max()) != Status::closed;
    for (std::string_view rest = text; !rest.empty();) {
      const ssize_t written = write(STDOUT_FILENO, rest.data(), rest.size());
      if (written < 0 && errno == EPIPE) return;
      if (written < 0 && (errno == EINTR || errno == EAGAIN)) {
        pollfd output{STDOUT_FILENO, POLLOUT};
        poll(&output, 1, -1);
      } else {
        rest.remove_prefix(checked(written, "writing standard output"));
      }
    }
  }
  // If `connect` is failing, its error is the more exact one, so it is reported first.
  connecting.wait();
  if (const std::exception_ptr failure = channel.failure()) std::rethrow_exception(failure);
  throw Error("the channel closed");
}

class MemberCommand : public Command {
 public:
  std::vector<Option> options() override {
    return {{"--stack", &options_.stack, "A property string, XML, a preset, or a file"},
            {"--cluster", &options_.cluster, "The group to join"},
            {"--name", &options_.name, "This member's name; by default the host's and a number"},
            {"--metadata", &metadata_, "KEY=VALUE that the others see in their views"},
            {"--join-only", &options_.join_only, "Wait for a group, and never found one"},
            {"--observer", &options_.observer, "Count in no quorum, election or group request"},
            {"--ineligible", &ineligible_, "Vote for a leader, but never lead"},
            {"--json", &json_, "Print each event as one line of JSON"},
            {"-D", &options_.variables, "Set a ${name} of the stack"}};
  }

  int run() override {
    StopSignal stop;
    std::signal(SIGPIPE, SIG_IGN);
    // On TCP, a member of a large group may need a connection to each of the others.
    raise_descriptor_limit(2 * limits::members);
    EventLines lines(json_);
    Channel channel(printing_to(lines));

    // The first failure ends the command and is reported. Later ones are ignored, since they result
    // from the ending.
    std::once_flag ending;
    std::exception_ptr failure;
    const auto end = [&](const std::exception_ptr& cause) {
      std::call_once(ending, [&] { failure = cause; });
      stop.request();
    };
    const auto in_background = [&](auto work) {
      return std::async(std::launch::async, [&, work] {
        try {
          work();
        } catch (...) {
          end(std::current_exception());
        }
      });
    };
    std::latch connecting(1);
    const auto printer = in_background([&] {
      print_events(channel, lines.text(), connecting);
      end(nullptr);
    });
    [[maybe_unused]] const auto reader = in_background([&] {
      try {
        channel.connect();
      } catch (...) {
        end(std::current_exception());
      }
      connecting.count_down();
      multicast_input(channel, options_.log, stop.descriptor());
    });

    stop.wait();
    end(nullptr);
    channel.close();
    // Output that nobody reads must not keep a member that has left from exiting.
    if (printer.wait_for(std::chrono::seconds(2)) != std::future_status::ready) {
      flush_logs();
      std::_Exit(failure ? 1 : 0);
    }
    if (failure) std::rethrow_exception(failure);
    return 0;
  }

 private:
  ChannelOptions printing_to(EventLines& lines) {
    for (const std::string& entry : metadata_) {
      const std::size_t equals = entry.find('=');
      if (equals == std::string::npos) {
        throw ConfigError(fmt::format("--metadata {}: expected KEY=VALUE", entry));
      }
      options_.metadata[entry.substr(0, equals)] = entry.substr(equals + 1);
    }
    options_.eligible = !ineligible_;
    options_.log = stderr_log();
    options_.delivery = Delivery::polled;
    options_.on_view = std::bind_front(&EventLines::view, &lines);
    options_.on_message = std::bind_front(&EventLines::message, &lines);
    options_.on_suspicion = std::bind_front(&EventLines::suspicion, &lines);
    options_.on_sites = std::bind_front(&EventLines::sites, &lines);
    options_.on_site_loss = std::bind_front(&EventLines::site_loss, &lines);
    return options_;
  }

  ChannelOptions options_{.cluster = "covey"};
  std::vector<std::string> metadata_;
  bool ineligible_ = false;
  bool json_ = false;
};

const Registered<MemberCommand> member_command(
    "member", "Join a group, multicast each line of standard input, and print events");

}  // namespace
}  // namespace covey::tool
