#include "runtime/command.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <optional>
#include <system_error>
#include <utility>

#include "config/text.h"
#include "runtime/environment_fault.h"
#include "runtime/handler_settings.h"
#include "runtime/spawn.h"
#include "store/attributes.h"

namespace covey::runtime {
namespace {

constexpr std::size_t kept_stderr_bytes = 16 << 10;
constexpr std::size_t most_attribute_bytes = 64 << 10;
constexpr int stop_check_ms = 50;
constexpr int env_found_nothing = 127;
/// After a command exits, children that still hold its standard error get this long to finish, as
/// gzip does in `tee >(gzip >FILE)`.
constexpr Duration attached_child_grace = std::chrono::seconds(3);
/// Other children get this long, so that a daemon has time to call `setsid`.
constexpr Duration leaving_child_grace = std::chrono::milliseconds(200);
constexpr std::string_view no_break_space = "\xc2\xa0";

constexpr const char* watchdog_script =
    "trap '' HUP INT TERM; last=; while read -r line; do last=$line; done; "
    "for group in $last; do kill -s KILL -- \"-$group\"; done";

/// A shell that kills the process groups of one thread's running command once its standard input
/// closes. The kernel closes that input however this process ends. A parent-death signal would
/// reach the command but not its children.
class Watchdog {
 public:
  bool alive() { return !process_.exited(); }
  /// Call this before the command starts, so that the command is never unwatched.
  void watch(const ProcessGroup& group) { tell(fmt::format("{}\n", group.id())); }
  /// A command may make a group of its own, as `timeout` does.
  void watch(const ProcessGroup& group, const Child& command) {
    tell(fmt::format("{} {}\n", group.id(), command.id()));
  }
  void unwatch() { tell("\n"); }

 private:
  void tell(std::string_view line) const {
    while (::write(lifeline_.write.get(), line.data(), line.size()) < 0 && errno == EINTR) {
    }
  }

  Pipe lifeline_ = make_pipe();  // Both ends stay open here, so a write never raises SIGPIPE.
  Child process_{
      {"/bin/sh", "-c", watchdog_script, "covey-watchdog"}, {}, {lifeline_.read.get(), -1, -1}, 0};
};

/// Puts the input in a file rather than a pipe. The command may then seek in it or leave it unread,
/// and writing it cannot block or raise SIGPIPE.
Descriptor input_file(std::string_view data) {
  return memory_file("covey-document", data);
}

Watchdog& watchdog_of_thread(const ProcessGroup& group) {
  thread_local std::optional<Watchdog> watchdog;
  if (!watchdog || !watchdog->alive()) watchdog.emplace();
  watchdog->watch(group);
  return *watchdog;
}

/// If the constructor throws, the program has not been started.
struct StartedCommand {
  explicit StartedCommand(const CommandCall& call)
      : input(input_file(call.input)),
        attributes(call.attributes != nullptr ? memory_file("covey-attributes", {}) : Descriptor()),
        watchdog(&watchdog_of_thread(group), [](Watchdog* w) { w->unwatch(); }),
        child(call.arguments, call.environment,
              {input.get(), output.write.get(), errors.write.get()}, group.id(), call.directory,
              attributes.get()) {
    watchdog->watch(group, child);
    output.write = {};
    errors.write = {};
    exit_signal = child.exit_signal();
  }

  Descriptor input;
  Descriptor attributes;
  Pipe output = make_pipe();
  Pipe errors = make_pipe();
  ProcessGroup group;
  /// However the command ends, the watchdog must forget the ids before they are given out again.
  std::unique_ptr<Watchdog, void (*)(Watchdog*)> watchdog;
  Child child;
  Descriptor exit_signal;
};

/// Reads once from `source` and appends to `text`. At end of file it stops polling `source`.
void read_some(pollfd& source, std::string& text) {
  if (source.fd < 0 || source.revents == 0) return;
  std::array<char, 65536> buffer;
  const ssize_t got = ::read(source.fd, buffer.data(), buffer.size());
  if (got > 0) text.append(buffer.data(), got);
  if (got == 0) source.fd = -1;
}

std::string read_attributes(const Descriptor& file) {
  const auto size = static_cast<std::size_t>(std::max<off_t>(::lseek(file.get(), 0, SEEK_END), 0));
  if (size > most_attribute_bytes)
    throw FinalFailure(
        fmt::format("it wrote over {} KiB of attributes", most_attribute_bytes >> 10), {});
  std::string text(size, '\0');
  if (size > 0 && ::pread(file.get(), text.data(), size, 0) < 0) throw_errno("reading attributes");
  return text;
}

/// Of `a.b` and `a_b`, the one whose name is unchanged wins.
void add_values(CommandEnvironment::Variables& variables, const std::string& prefix,
                const StepValues* values) {
  if (values == nullptr) return;
  for (auto [name, value] : *values) {
    std::string variable = prefix + name;
    std::ranges::replace_if(variable, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    if (variable.ends_with(name)) variables.erase(variable);
    variables.emplace(std::move(variable), std::move(value));
  }
}

std::string last_line(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  return std::string(text.substr(text.rfind('\n') + 1).substr(0, 300));
}

struct Captured {
  std::string output;
  std::string errors;
  std::optional<std::string> cut_short;
};

Captured capture(const CommandCall& call, int output, int errors, const Child& child,
                 int exit_signal) {
  Captured captured;
  bool exited = false;
  std::array<pollfd, 3> sources{{{output, POLLIN}, {errors, POLLIN}, {exit_signal, POLLIN}}};
  // The output may come from a child of the program, and so after the program's exit.
  const auto ended = [&] { return sources[0].fd < 0 && exited; };
  for (TimePoint give_up = TimePoint::max(); !captured.cut_short;) {
    const auto left = (call.deadline - Clock::now()) / std::chrono::milliseconds(1) + 1;
    const int wait = static_cast<int>(std::clamp<std::int64_t>(left, 0, stop_check_ms));
    if (::poll(sources.data(), sources.size(), wait) < 0) continue;
    read_some(sources[0], captured.output);
    read_some(sources[1], captured.errors);
    if (captured.errors.size() > kept_stderr_bytes) {
      captured.errors.erase(0, captured.errors.size() - kept_stderr_bytes);
    }
    if (sources[2].revents != 0) sources[2].fd = -1;
    exited = exited || sources[2].revents != 0 || (exit_signal < 0 && child.exited());
    if (ended() && captured.output.size() <= call.output_limit) {
      // A step's result must be back before its deadline to count.
      give_up = std::min(
          {give_up, Clock::now() + attached_child_grace, call.deadline - 2 * leaving_child_grace});
      if (sources[1].fd < 0 || Clock::now() >= give_up) break;
    }
    if (captured.output.size() > call.output_limit) {
      captured.cut_short = fmt::format("wrote more than {} bytes", call.output_limit);
    } else if (Clock::now() >= call.deadline) {
      captured.cut_short =
          exited ? "timed out: it has exited, but a child holds its output open" : "timed out";
    } else if (call.stop != nullptr && call.stop->load()) {
      captured.cut_short = "was cancelled";
    }
  }
  return captured;
}

}  // namespace

std::vector<std::string> split_command(std::string_view line) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (std::size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    if (quote == 0 && std::string_view(" \t\r\n").find(c) != std::string_view::npos) {
      in_word = false;
      continue;
    }
    if (quote == 0 && line.substr(i).starts_with(no_break_space)) {
      throw ConfigError("it holds a no-break space; type a plain one, or quote it");
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    const std::string_view escapable = quote == 0 ? "\"' \\" : quote == '"' ? "\"\\" : "";
    if (c == '\\' && i + 1 < line.size() && escapable.find(line[i + 1]) != std::string_view::npos) {
      words.back() += line[++i];
    } else if (quote == 0 ? c == '"' || c == '\'' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      words.back() += c;
    }
  }
  if (quote != 0) throw ConfigError(fmt::format("a {} is never closed", quote));
  return words;
}

std::vector<std::string> command_of(std::string_view line) {
  std::vector<std::string> words = split_command(line);
  if (words.empty() || words.front().empty()) throw ConfigError("it names no program");
  if (is_handler_url(words.front())) throw ConfigError("a URL belongs in the key that ends in url");
  return words;
}

std::string run_command(const CommandCall& call) {
  std::optional<StartedCommand> started;
  try {
    started.emplace(call);
  } catch (const std::system_error& error) {
    // These causes lie in the work itself: a variable or the document is over a limit.
    if (error.code() == std::errc::argument_list_too_long ||
        error.code() == std::errc::file_too_large)
      throw;
    using std::errc;
    for (const errc shortage :
         {errc::too_many_files_open, errc::too_many_files_open_in_system, errc::not_enough_memory,
          errc::resource_unavailable_try_again, errc::no_space_on_device}) {
      if (error.code() == shortage) throw EnvironmentFault(error.what());
    }
    throw MissingProgram(error.what());
  }
  auto& [input, attributes, output, errors, group, watchdog, child, exit_signal] = *started;
  Captured captured = capture(call, output.read.get(), errors.read.get(), child, exit_signal.get());
  child.kill_group();
  if (!captured.cut_short) {
    watchdog->watch(group);
    child.wait();
    group.await_empty(std::min(Clock::now() + leaving_child_grace, call.deadline));
  }
  group.kill();
  watchdog.reset();
  std::string what;
  bool is_final = false;
  if (captured.cut_short) {
    what = *captured.cut_short;
  } else if (const int status = child.wait(); WIFSIGNALED(status)) {
    what = fmt::format("was killed by signal {}", WTERMSIG(status));
  } else if (WEXITSTATUS(status) != call.success) {
    if (WEXITSTATUS(status) == env_found_nothing) {
      const std::string fault = env_interpreter_fault(call.arguments.front(), call.environment);
      if (!fault.empty()) throw MissingProgram(fault);
    }
    what = fmt::format("exited with {}", WEXITSTATUS(status));
    is_final = WEXITSTATUS(status) == EX_DATAERR;
  } else {
    if (call.attributes != nullptr) *call.attributes = read_attributes(attributes);
    return std::move(captured.output);
  }
  const std::string hint = last_line(captured.errors);
  const std::string text =
      fmt::format("{} {}{}{}", call.arguments.front(), what, hint.empty() ? "" : ": ", hint);
  const std::string& code = hint.empty() || captured.cut_short ? what : hint;
  if (is_final && call.may_fail_for_good)
    throw FinalFailure(text, std::move(captured.errors), code);
  throw CommandFailure(text, std::move(captured.errors), code);
}

CommandEnvironment::Variables step_variables(const StepContext& step) {
  CommandEnvironment::Variables variables{{"COVEY_NODE", std::string(step.node)},
                                          {"COVEY_INSTANCE", std::to_string(step.instance)},
                                          {"COVEY_ATTEMPT", std::to_string(step.attempt)},
                                          {"COVEY_PROCESS", std::string(step.process)},
                                          {"COVEY_STEP", std::string(step.step)}};
  if (!step.error.empty()) variables.emplace("COVEY_ERROR", step.error);
  if (!step.label.empty()) variables.emplace("COVEY_LABEL", step.label);
  if (!step.order_key.empty()) variables.emplace("COVEY_ORDER_KEY", step.order_key);
  add_values(variables, "COVEY_PARAM_", step.parameters);
  add_values(variables, "COVEY_ATTRIBUTE_", step.attributes);
  return variables;
}

void set_attributes(const StepContext& step, std::string_view lines) {
  while (!lines.empty() && step.attributes != nullptr) {
    const std::string_view line = config::take_line(lines);
    if (line.empty()) continue;
    try {
      auto [name, value] = store::parse_attribute(line);
      (*step.attributes)[name] = std::move(value);
    } catch (const ConfigError& error) {
      throw FinalFailure(error.what(), {});
    }
  }
}

Service command_service(std::vector<std::string> arguments, CommandEnvironment environment) {
  return [arguments = std::move(arguments),
          environment = std::move(environment)](const StepContext& step) {
    CommandEnvironment::Variables variables = step_variables(step);
    variables.emplace("COVEY_ATTRIBUTES", fmt::format("/dev/fd/{}", Child::extra_number));
    std::string attributes;
    Bytes output(run_command({.arguments = arguments,
                              .environment = environment.entries(variables),
                              .input = step.document.view(),
                              .output_limit = store::max_document_bytes,
                              .deadline = step.deadline,
                              .stop = step.stop,
                              .may_fail_for_good = true,
                              .attributes = &attributes}));
    set_attributes(step, attributes);
    return output;
  };
}

}  // namespace covey::runtime
