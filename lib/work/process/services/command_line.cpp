// Sterling's Command Line adapter. No shell reads the line: it is split into arguments first, and
// values are filled in afterwards, so that each stays inside its argument.
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "config/text.h"
#include "process/files.h"
#include "process/services/call.h"
#include "process/services/types.h"
#include "runtime/command.h"
#include "runtime/environment_fault.h"

namespace covey::process::services {
namespace {

namespace fs = std::filesystem;

/// Stands for a value from process data while the line is split. XML cannot hold this character.
constexpr char value_mark = '\x01';

/// A folder of the node's user alone, for `$Input` and `$Output`.
class ScratchFolder {
 public:
  ScratchFolder() : path(fs::temp_directory_path() / ("covey-" + store::random_identity())) {
    create_directory(path);
    permissions(path, fs::perms::owner_all);
  }
  ~ScratchFolder() {
    std::error_code ignored;
    remove_all(path, ignored);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const fs::path path;
};

bool is_plain(std::string_view value) {
  return std::ranges::all_of(value, [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_./:@=,+-").find(static_cast<char>(c)) != std::string_view::npos;
  });
}

/// Whether the program reads this argument as code, as `sh -c` does.
bool is_script(const std::vector<std::string>& words, std::size_t index) {
  if (index < 2) return false;
  const std::string& option = words[index - 1];
  const bool gives_code =
      option == "-e" || (option.starts_with('-') && option.size() <= 4 && option.ends_with('c'));
  return gives_code &&
         std::any_of(words.begin(), words.begin() + static_cast<std::ptrdiff_t>(index),
                     [](const std::string& word) {
                       const std::string name = fs::path(word).filename();
                       return (name.ends_with("sh") && name.find('.') == name.npos) ||
                              name.starts_with("python") || name == "perl" || name == "ruby" ||
                              name == "node";
                     });
}

class CommandLine {
 public:
  explicit CommandLine(Call& call) : call_(call) {}

  void run() {
    const bool takes_output = call_.flag("useOutput", false);
    const bool gives_input = call_.flag("useInput", false);
    const std::vector<std::string> words = arguments();
    const Bytes input = gives_input || input_file_ ? call_.primary().content : Bytes();
    if (input_file_) replace_file(*input_file_, input.view());
    const std::string printed = execute(words, input);
    const std::string named = call_.text("outputName");
    if (takes_output) {
      const fs::path file = output_file_.value_or(fs::path(directory()) / named);
      const bool from_file = output_file_ || !named.empty();
      if (from_file && !is_regular_file(file))
        throw Fault("the program has written no output file");
      if (!output_file_ && from_file) checked_path(call_.guarded("outputName"));
      call_.reply_document(
          {file.filename(), "",
           Bytes(from_file ? read_file(file, store::max_document_bytes) : printed)});
    }
    call_.status_report =
        printed.substr(printed.size() - std::min(printed.size(), max_status_report_bytes + 1));
  }

 private:
  std::string directory() const { return checked_path(call_.guarded("workingDir", false)); }

  std::string scratch_file(std::optional<fs::path>& file, const std::string& parameter,
                           const std::string& fallback) {
    if (!scratch_) scratch_.emplace();
    create_directory(scratch_->path / fallback);
    file = scratch_->path / fallback / checked_file_name(call_.text(parameter, fallback));
    return *file;
  }

  /// Takes the placeholder or the character at the front of `rest`, and returns what it stands for.
  std::pair<std::string, bool> next_part(std::string_view& rest) {
    const auto take = [&](std::string_view word) {
      if (!rest.starts_with(word)) return false;
      rest.remove_prefix(word.size());
      return true;
    };
    if (take({&value_mark, 1})) return {values_.at(next_value_++), true};
    if (take("$Input")) return {scratch_file(input_file_, "inputName", "input"), true};
    if (take("$Output")) return {scratch_file(output_file_, "outputName", "output"), true};
    if (rest.size() > 1 && rest[0] == '$' &&
        std::isdigit(static_cast<unsigned char>(rest[1])) != 0) {
      // Without such a parameter it is left for a shell, as in: sh -c 'echo "$1"' sh $0
      if (const auto value = call_.exact(fmt::format("parm{}", rest[1]))) {
        rest.remove_prefix(2);
        return {*value, true};
      }
    }
    return {std::string(1, std::exchange(rest, rest.substr(1)).front()), false};
  }

  std::vector<std::string> arguments() {
    std::string line;
    for (Call::Piece& piece : call_.pieces("cmdLine")) {
      line += piece.written ? piece.text : std::string(1, value_mark);
      if (!piece.written) values_.push_back(std::move(piece.text));
    }
    std::vector<std::string> words = runtime::command_of(line);
    for (std::size_t i = 0; i < words.size(); ++i) {
      const std::string pattern = std::exchange(words[i], {});
      if (pattern == "|" || pattern == ">" || pattern == ">>" || pattern == "<" || pattern == "&&")
        throw Fault(
            fmt::format("cmdLine has {}, but no shell reads it; put that in a script", pattern));
      for (std::string_view rest = pattern; !rest.empty();) {
        const auto [text, is_value] = next_part(rest);
        if (is_value && is_script(words, i) && !is_plain(text) &&
            !call_.data.instance.origins.is_written(text))
          throw Fault("a value would be read as code; pass it as an argument of its own");
        words[i] += text;
      }
    }
    checked_path(words.front());
    return words;
  }

  /// Returns what the program has printed.
  std::string execute(const std::vector<std::string>& words, const Bytes& input) {
    const StepContext& context = call_.context;
    const int success = static_cast<int>(call_.number("successValue", 0, 255).value_or(0));
    const double limit_ms = call_.number("setSoTimeout", 0, 1e12).value_or(0);
    const TimePoint deadline =
        limit_ms > 0 ? Clock::now() + std::chrono::milliseconds(std::llround(limit_ms))
                     : TimePoint::max();
    std::string printed = runtime::run_command(
        {.arguments = words,
         .environment = call_.step.environment.entries(runtime::step_variables(context)),
         .input = input.view(),
         .output_limit = store::max_document_bytes,
         .deadline = std::min(deadline, context.deadline),
         .stop = context.stop,
         .directory = directory(),
         .success = success});
    call_.reply.root().add("CLA2").add("ProcessExitValue", std::to_string(success));
    return printed;
  }

  Call& call_;
  std::vector<std::string> values_;
  std::size_t next_value_ = 0;
  std::optional<ScratchFolder> scratch_;
  std::optional<fs::path> input_file_;
  std::optional<fs::path> output_file_;
};

}  // namespace

void command_line(Call& call) {
  try {
    CommandLine(call).run();
  } catch (const runtime::MissingProgram& missing) {
    // The process names the program, so no other node is known to have it.
    throw PassingFault(missing.what());
  } catch (const ConfigError& error) {
    throw Fault(fmt::format("cmdLine is wrong: {}", error.what()));
  }
}

}  // namespace covey::process::services
