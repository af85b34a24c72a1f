#include "node/plugins/trial.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <iostream>
#include <thread>

#include "runtime/command.h"
#include "work/plugins.pb.h"

namespace covey::node {
namespace {

using TrialSettings = google::protobuf::RepeatedPtrField<wire::PluginTrial::Setting>;

/// The child's output is this if the plug-in has passed, and otherwise the fault. An exit status
/// would not do, because a plug-in may itself call `exit(0)`.
constexpr std::string_view trial_passed = "passed\n";
constexpr std::size_t max_trial_output = 1 << 20;
constexpr int trial_checks = 3;
constexpr Duration longest_wait_for_checks = std::chrono::seconds(2);

void pack_settings(const std::map<std::string, std::string>& settings, TrialSettings& packed) {
  for (const auto& [key, value] : settings) {
    wire::PluginTrial::Setting& setting = *packed.Add();
    setting.set_key(key);
    setting.set_value(value);
  }
}

std::map<std::string, std::string> unpack_settings(const TrialSettings& packed) {
  std::map<std::string, std::string> settings;
  for (const auto& setting : packed) settings[setting.key()] = setting.value();
  return settings;
}

void ask_in_trial(ThrottlingPlugin& throttle, const NodeSnapshot& node) {
  for (int check = 0; check < trial_checks; ++check) {
    try {
      throttle.observe_node(node);
      if (!throttle.accepts_new_jobs()) throttle.reason();
    } catch (...) {  // NOLINT(bugprone-empty-catch): the node reports what its own checks throw
    }
  }
}

/// Takes the plug-in through its whole life: it is loaded, asked and destroyed.
void conduct_trial(const wire::PluginTrial& trial) {
  const Extensions extensions = runtime::load_plugin_from_memory(
      trial.library(), {trial.node(), unpack_settings(trial.plugin_settings())});
  NodeSnapshot node{.status = {.name = trial.node(), .site = trial.site()},
                    .settings = unpack_settings(trial.node_settings())};
  node.status.threads = trial.threads();
  for (QueueStatus& queue : node.status.queues) queue.threads = trial.threads();

  std::vector<std::future<void>> answers;
  for (const auto& [name, throttle] : extensions.throttles) {
    if (!throttle) continue;
    std::promise<void> asked;
    answers.push_back(asked.get_future());
    std::thread([own = throttle, node, asked = std::move(asked)]() mutable {
      ask_in_trial(*own, node);
      own.reset();
      asked.set_value();
    }).detach();
  }
  const TimePoint deadline = Clock::now() + std::chrono::milliseconds(trial.check_milliseconds());
  for (const std::future<void>& answer : answers) answer.wait_until(deadline);
}

}  // namespace

void try_plugin(const std::string& tool, const std::string& library,
                const runtime::PluginSettings& settings, const NodeSnapshot& node,
                const std::atomic<bool>& stop) {
  wire::PluginTrial trial;
  trial.set_library(library);
  trial.set_node(node.status.name);
  trial.set_site(node.status.site);
  trial.set_threads(node.status.threads);
  pack_settings(settings.context.settings, *trial.mutable_plugin_settings());
  pack_settings(node.settings, *trial.mutable_node_settings());
  trial.set_check_milliseconds(std::min(longest_wait_for_checks, settings.timeout / 2) /
                               std::chrono::milliseconds(1));
  // Unlike a step, the plug-in will see all of the node's environment, so its trial does too.
  std::vector<std::string> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) environment.emplace_back(*entry);

  std::string output;
  try {
    output = runtime::run_command({{tool, "plugin", "trial"},
                                   std::move(environment),
                                   trial.SerializeAsString(),
                                   max_trial_output,
                                   Clock::now() + settings.timeout,
                                   &stop});
  } catch (const runtime::CommandFailure& failure) {
    // The failure's text starts with the program's name.
    throw Error("its trial in a child process" + std::string(failure.what()).substr(tool.size()));
  }
  if (output.empty()) throw Error("it ended the process of its trial");
  if (output != trial_passed) throw Error(output);
}

void serve_plugin_trial() {
  wire::PluginTrial trial;
  if (::isatty(STDIN_FILENO) != 0 || !trial.ParseFromIstream(&std::cin) || trial.node().empty())
    throw ConfigError("only a node runs this command");
  std::signal(SIGPIPE, SIG_IGN);
  const rlimit no_core_dump{};
  ::setrlimit(RLIMIT_CORE, &no_core_dump);
  // What the plug-in prints must not mix with the verdict.
  const int output = ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  ::dup2(STDERR_FILENO, STDOUT_FILENO);

  std::string verdict(trial_passed);
  try {
    conduct_trial(trial);
  } catch (const std::exception& error) {
    verdict = error.what();
  }
  // A throttle may still be running, so no destructors are.
  std::_Exit(::write(output, verdict.data(), verdict.size()) < 0 ? 1 : 0);
}

}  // namespace covey::node
