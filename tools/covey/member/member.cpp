#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <future>
#include <latch>

#include "base/limits.h"
#include "command.h"
#include "covey/channel.h"
#include "descriptor_limit.h"
#include "log.h"
#include "member/input.h"
#include "member/output.h"
#include "member/sidecar.h"
#include "stop_signal.h"

namespace covey::tool {
namespace {

void multicast_input(Channel& channel, const LogSink& log, int stop) {
  read_input_lines(limits::message_bytes, stop, [&](std::string_view line, std::uint64_t number) {
    if (channel.multicast(line, {.timeout = Duration::max()}) != Status::too_large) return;
    log(LogLevel::error, fmt::format("line {} was not sent: it is over the limit of {} MiB", number,
                                     limits::message_bytes >> 20));
  });
}

/// Prints the channel's events until the channel closes, or the reader of standard output goes
/// away.
void print_events(Channel& channel, std::string& text, const std::latch& connecting) {
  for (bool open = true; open; text.clear()) {
    open = channel.poll(Duration::max()) != Status::closed;
    if (!text.empty() && !write_output(text)) return;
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
            {"--commands", &commands_, "Read JSON commands, in place of lines to multicast"},
            {"--state", &state_, "With --commands: the program keeps the group's state"},
            {"-D", &options_.variables, "Set a ${name} of the stack"}};
  }

  int run() override {
    if (commands_ && !json_) throw ConfigError("--commands needs --json");
    if (state_ && !commands_) throw ConfigError("--state needs --commands");
    StopSignal stop;
    std::signal(SIGPIPE, SIG_IGN);
    // On TCP, a member of a large group may need a connection to each of the others.
    raise_descriptor_limit(2 * limits::members);
    EventLines lines(commands_ ? EventForm::sidecar : json_ ? EventForm::json : EventForm::text);
    Sidecar sidecar(lines, stop, state_);
    print_to(lines);
    if (commands_) sidecar.configure(options_);
    Channel channel(options_);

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
    const auto reader = in_background([&] {
      try {
        channel.connect();
      } catch (...) {
        end(std::current_exception());
      }
      connecting.count_down();
      commands_ ? sidecar.read() : multicast_input(channel, options_.log, stop.descriptor());
    });
    const auto performer = in_background([&] {
      connecting.wait();
      if (commands_) sidecar.carry_out(channel);
    });

    // A sidecar whose program has died must not stay in the group until it next has an event.
    commands_ ? await_output_closed(stop.descriptor()) : stop.wait();
    end(nullptr);
    sidecar.close();
    channel.close();
    // Output that nobody reads must not keep a member that has left from exiting.
    const auto stuck = [limit = Clock::now() + std::chrono::seconds(2)](const auto* thread) {
      return thread->wait_until(limit) != std::future_status::ready;
    };
    if (std::ranges::any_of(std::array{&printer, &reader, &performer}, stuck)) {
      flush_logs();
      std::_Exit(failure ? 1 : 0);
    }
    if (failure) std::rethrow_exception(failure);
    return 0;
  }

 private:
  void print_to(EventLines& lines) {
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
  }

  ChannelOptions options_{.cluster = "covey"};
  std::vector<std::string> metadata_;
  bool ineligible_ = false;
  bool json_ = false;
  bool commands_ = false;
  bool state_ = false;
};

const Registered<MemberCommand> member_command(
    "member", "Join a group, multicast each line of standard input, and print events");

}  // namespace
}  // namespace covey::tool
