#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>

#include "arguments.h"
#include "command.h"
#include "config/text.h"
#include "covey/directory.h"
#include "covey/error.h"
#include "log.h"

namespace covey::tool {

std::vector<CommandEntry>& command_table() {
  static std::vector<CommandEntry> table;
  return table;
}

namespace {

constexpr int exit_failed = 1;
constexpr int exit_misused = 2;

/// An empty value is refused, so that an unset shell variable is not mistaken for an option that
/// was left out.
std::string refuse_empty(const std::string& value) {
  return value.empty() ? "is empty" : "";
}

CLI::Option* add_option(CLI::App& app, const Option& option, bool* flag) {
  return app.add_flag(option.name, *flag, option.help);
}

CLI::Option* add_option(CLI::App& app, const Option& option, std::vector<std::string>* values) {
  // A repeated option takes one value each time, so that it cannot swallow a positional argument.
  return app.add_option(option.name, *values, option.help)
      ->allow_extra_args(!option.name.starts_with('-'))
      ->check(refuse_empty);
}

CLI::Option* add_option(CLI::App& app, const Option& option, Defines* defines) {
  const auto store = [defines, name = option.name](const std::vector<std::string>& pairs) {
    for (const std::string& pair : pairs) {
      const std::size_t sign = pair.find('=');
      if (sign == 0 || sign == std::string::npos) {
        throw CLI::ValidationError(name, "expected name=value");
      }
      (*defines)[std::string(config::trim(pair.substr(0, sign)))] = pair.substr(sign + 1);
    }
  };
  return app.add_option_function<std::vector<std::string>>(option.name, store, option.help)
      ->allow_extra_args(false)
      ->type_name("NAME=VALUE");
}

template <typename T>
CLI::Option* add_option(CLI::App& app, const Option& option, T* value) {
  CLI::Option* added = app.add_option(option.name, *value, option.help);
  added->check(refuse_empty);
  return option.required ? added : added->capture_default_str();
}

/// Returns the subcommand for `path`, and creates any groups on the way to it. A group's help text
/// lists the names of its commands.
CLI::App& subcommand(CLI::App& root, const std::string& path) {
  CLI::App* app = &root;
  for (const std::string& word : config::split(path, " ")) {
    const auto found = app->get_subcommands([&](CLI::App* sub) { return sub->get_name() == word; });
    if (found.empty() && app != &root) {
      std::string words = app->get_description();
      app->description(words.empty() ? word : words.append(" | ").append(word));
    }
    app = found.empty() ? app->add_subcommand(word) : found.front();
  }
  return *app;
}

/// CLI11 would read another program's arguments as lists, and refuse empty ones.
void take_verbatim(std::vector<std::string>& arguments) {
  const auto mark = std::ranges::find(arguments, "--");
  if (mark == arguments.end()) return;
  const auto entry = std::ranges::find(command_table(), arguments.front(), &CommandEntry::path);
  if (entry == command_table().end() || entry->instance()->verbatim() == nullptr) return;
  entry->instance()->verbatim()->assign(mark + 1, arguments.end());
  arguments.erase(mark, arguments.end());
}

int run_tool(std::vector<std::string> arguments) {
  register_jdbc_ping();
  register_kube_ping();
  register_s3_ping();
  CLI::App root("Covey: group communication, and work shared across a cluster", "covey");
  root.set_version_flag("--version", "covey " COVEY_VERSION);
  root.require_subcommand(0, 1);

  std::ranges::sort(command_table(), {}, &CommandEntry::path);
  std::map<const CLI::App*, Command*> commands;
  for (const CommandEntry& entry : command_table()) {
    CLI::App& app = subcommand(root, entry.path);
    app.description(entry.summary);
    commands[&app] = entry.instance();
    for (const Option& option : entry.instance()->options()) {
      std::visit([&](auto* target) { add_option(app, option, target)->required(option.required); },
                 option.target);
    }
  }

  take_verbatim(arguments);
  try {
    root.parse(std::vector(arguments.rbegin(), arguments.rend()));  // CLI11 takes them last first.
  } catch (const CLI::ParseError& error) {
    return root.exit(error) == 0 ? 0 : exit_misused;
  }
  const CLI::App* chosen = &root;
  while (!chosen->get_subcommands().empty()) chosen = chosen->get_subcommands().front();
  if (commands.contains(chosen)) return commands[chosen]->run();
  fmt::print(stderr, "{}", root.help());
  return exit_misused;
}

}  // namespace
}  // namespace covey::tool

int main(int argc, char** argv) {
  try {
    const int status = covey::tool::run_tool(covey::tool::take_arguments(argc, argv));
    if (std::fflush(stdout) != 0) throw covey::Error("cannot write to standard output");
    // A normal exit would wait for the lock on standard error, which the log's thread holds.
    if (!covey::tool::flush_logs()) std::_Exit(status);
    return status;
  } catch (const std::exception& error) {
    const bool misused = dynamic_cast<const covey::ConfigError*>(&error) != nullptr;
    const int status = misused ? covey::tool::exit_misused : covey::tool::exit_failed;
    if (!covey::tool::flush_logs()) std::_Exit(status);
    std::fprintf(stderr, "covey: %s\n", error.what());
    return status;
  }
}
