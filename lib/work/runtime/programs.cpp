#include "runtime/programs.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <ranges>

#include "runtime/handler_settings.h"

namespace covey::runtime {
namespace {

constexpr const char* default_path = "/bin:/usr/bin";

bool is_runnable(const std::filesystem::path& file) {
  std::error_code absent;
  return std::filesystem::is_regular_file(file, absent) && ::access(file.c_str(), X_OK) == 0;
}

std::string_view own_path() {
  const char* path = std::getenv("PATH");  // NOLINT(concurrency-mt-unsafe): nothing here sets it
  return path != nullptr ? path : default_path;
}

/// Returns the file that would run, or an empty path.
std::filesystem::path find_program(const std::string& program, std::string_view path) {
  if (program.find('/') != std::string::npos) return is_runnable(program) ? program : "";
  for (const auto folder : std::views::split(path, ':')) {
    auto file = std::filesystem::path(folder.begin(), folder.end()) / program;
    if (is_runnable(file)) return file;
  }
  return {};
}

/// Returns the first two words after a script's `#!`. As for the kernel, a carriage return is part
/// of a word.
std::pair<std::string, std::string> interpreter_of(const std::filesystem::path& file) {
  std::array<char, 256> line{};
  std::ifstream(file).get(line.data(), line.size());
  if (!std::string_view(line.data()).starts_with("#!")) return {};
  std::ranges::replace(line, '\t', ' ');
  std::vector<std::string> words;
  for (const auto word : std::views::split(std::string_view(line.data() + 2), ' ')) {
    if (!word.empty()) words.emplace_back(word.begin(), word.end());
  }
  words.resize(2);
  return {words[0], words[1]};
}

}  // namespace

std::string program_fault(const std::string& program) {
  if (is_handler_url(program)) return {};
  const std::filesystem::path file = find_program(program, own_path());
  if (file.empty()) {
    std::error_code absent;
    if (program.find('/') == std::string::npos) return program + " is in no folder of PATH";
    return program +
           (std::filesystem::exists(program, absent) ? " is not executable" : " does not exist");
  }
  const std::string interpreter = interpreter_of(file).first;
  if (interpreter.empty() || is_runnable(interpreter)) return {};
  return fmt::format("{} needs the interpreter {:?}, which cannot be run", program, interpreter);
}

std::string env_interpreter_fault(const std::string& program,
                                  const std::vector<std::string>& environment) {
  const auto [interpreter, name] = interpreter_of(find_program(program, own_path()));
  if (!interpreter.ends_with("/env") || name.empty() || name.starts_with('-')) return {};
  std::string_view path = default_path;
  for (const std::string_view variable : environment) {
    if (variable.starts_with("PATH=")) path = variable.substr(5);
  }
  if (!find_program(name, path).empty()) return {};
  return fmt::format("{} needs the interpreter {:?}, which is in no folder of PATH", program, name);
}

}  // namespace covey::runtime
