#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

// Commands describe themselves with these types, so that CLI11 is compiled only once.
namespace covey::tool {

/// The values of `-D name=value`.
using Defines = std::map<std::string, std::string>;

struct Option {
  /// `--name` or `-x` for an option, `NAME` for a positional argument.
  std::string name;
  /// A `bool` is a flag; a vector repeats. What the variable holds is the default.
  std::variant<bool*, std::int64_t*, double*, std::string*, std::vector<std::string>*, Defines*>
      target;
  std::string help;
  bool required = false;
};

/// `run` returns the exit status. A `ConfigError` from it exits with 2, any other error with 1.
class Command {
 public:
  virtual ~Command() = default;
  virtual std::vector<Option> options() = 0;
  /// If not null, it gets the arguments after `--` exactly as they are.
  virtual std::vector<std::string>* verbatim() { return nullptr; }
  virtual int run() = 0;
};

struct CommandEntry {
  std::string path;  ///< Such as `stack check`.
  std::string summary;
  std::function<Command*()> instance;
};

std::vector<CommandEntry>& command_table();

/// A constant of this type adds command `T` to the tool.
template <typename T>
struct Registered {
  Registered(const char* path, const char* summary) {
    command_table().push_back({path, summary, [] {
                                 static T command;
                                 return &command;
                               }});
  }
};

}  // namespace covey::tool
