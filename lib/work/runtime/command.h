#pragma once

#include <atomic>
#include <string>
#include <string_view>
#include <vector>

#include "covey/error.h"
#include "covey/step.h"
#include "runtime/environment.h"
#include "runtime/programs.h"

namespace covey::runtime {

/// Splits a command line at white space. Quotes group, and a backslash outside single quotes keeps
/// the next quote, space or backslash. Nothing is expanded. Throws `ConfigError` for an open quote.
std::vector<std::string> split_command(std::string_view line);

/// Splits as `split_command` does. Throws `ConfigError` unless the first word may be a program.
std::vector<std::string> command_of(std::string_view line);

/// How much is kept of the text of an exception from a step or a job.
inline constexpr std::size_t kept_error_bytes = 4096;

/// A command's or handler's failure, with more to keep in an instance's history than one line.
class CommandFailure : public Error {
 public:
  CommandFailure(const std::string& what, std::string more, std::string word = {})
      : Error(what), detail(std::move(more)), code(std::move(word)) {}

  std::string detail;
  std::string code;  ///< What a BPML fault handler matches, if that is not `what()`.
};

/// A failure that another attempt would only repeat, so that none is made.
class FinalFailure : public CommandFailure {
 public:
  using CommandFailure::CommandFailure;
};

/// Takes a line of `NAME=VALUE` for each attribute that a step sets. Throws `FinalFailure` for a
/// line of another form.
void set_attributes(const StepContext& step, std::string_view lines);

struct CommandCall {
  std::vector<std::string> arguments;    ///< The program first; `PATH` is searched for a bare name.
  std::vector<std::string> environment;  ///< All of it, as `NAME=value`.
  std::string_view input;
  std::size_t output_limit = 0;
  TimePoint deadline = TimePoint::max();
  const std::atomic<bool>* stop = nullptr;
  std::string directory;           ///< Empty for the node's.
  int success = 0;                 ///< The exit status that is no failure.
  bool may_fail_for_good = false;  ///< The status 65, `EX_DATAERR`, is then a `FinalFailure`.
  /// If set, the program can write to `$COVEY_ATTRIBUTES`, and this gets what it wrote.
  std::string* attributes = nullptr;
};

/// Runs a program without a shell, until it has exited and its standard output is closed, and
/// returns that output. Throws `CommandFailure`, with the end of its standard error as the detail,
/// unless it succeeds in time. It inherits no descriptors, and nothing in its process group
/// outlives the call or a killed process. Throws `EnvironmentFault` if it cannot be started.
std::string run_command(const CommandCall& call);

/// The variables that tell a command of its run.
CommandEnvironment::Variables step_variables(const StepContext& step);

/// A step that runs this program on its document.
Service command_service(std::vector<std::string> arguments, CommandEnvironment environment);

}  // namespace covey::runtime
