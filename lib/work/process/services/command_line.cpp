// Sterling's Command Line adapter. No shell reads the line: it is split into arguments first, and
// values are filled in afterwards, so that each stays inside its argument.
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/scratch_folder.h"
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

bool is_plain(std::string_view value) {
  return std::ranges::all_of(value, [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_./:@=,+-").find(static_cast<char>(c)) != std::string_view::npos;
  });
}

bool takes_code_by_option(const std::string& name) {
  return (name.ends_with("sh") && name.find('.') == name.npos) || name.starts_with("python") ||
         name == "perl" || name == "ruby" || name == "node" || name == "su";
}

/// Whether some program before it reads this argument as code, as `sh -c`, `awk` and `ssh` do.
bool is_script(const std::vector<std::string>& words, std::size_t index) {
  bool in_interpreter = false;
  bool expects_code = false;
  for (const std::string& word : std::span(words).first(index)) {
    const std::string name = fs::path(word).filename();
    if (name == "ssh") return true;
    if (word.starts_with('-')) {
      expects_code = expects_code || (in_interpreter && word.find_first_of("ceE") != word.npos);
    } else if (word != "pipefail") {
      in_interpreter = takes_code_by_option(name);
      expects_code = name == "awk" || name == "sed";
    }
  }
  return expects_code;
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
    const std::string named =
        takes_output && !output_file_ ? checked_path(call_.guarded("outputName", false)) : "";
    if (!named.empty()) output_file_ = fs::path(directory()) / named;
    std::error_code missing;
    const auto written = [&] { return last_write_time(output_file_.value_or(""), missing); };
    const fs::file_time_type before = written();
    const std::string printed = execute(words, input);
    if (takes_output && output_file_) {
      if (written() == before) throw Fault("the program has written no output file");
      call_.reply_document({output_file_->filename(), "",
                            Bytes(read_file(*output_file_, store::max_document_bytes))});
    } else if (takes_output) {
      call_.reply_document({"", "", Bytes(printed)});
    }
    call_.status_report =
        printed.substr(printed.size() - std::min(printed.size(), max_status_report_bytes + 1));
  }

 private:
  std::string directory() const { return checked_path(call_.guarded("workingDir", false)); }

  std::string scratch_file(std::optional<fs::path>& file, const std::string& parameter,
                           const std::string& fallback) {
    if (!scratch_) scratch_.emplace("command");
    create_directory(scratch_->path() / fallback);
    file = scratch_->path() / fallback / checked_file_name(call_.text(parameter, fallback));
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

  /// `words[index]` has what stands before the value in its argument.
  void check_value(const std::vector<std::string>& words, std::size_t index,
                   const std::string& value) const {
    if (call_.data.instance.origins.is_written(value) || call_.trusts_process_data()) return;
    if (index == 0 && words[0].empty()) throw Fault("a value would choose the program");
    if (is_script(words, index) && !is_plain(value))
      throw Fault("a value would be read as code; pass it as an argument of its own");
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
        if (is_value) check_value(words, i, text);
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
