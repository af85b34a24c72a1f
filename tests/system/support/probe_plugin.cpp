// A plug-in for tests. They make variants of it by overwriting `probe_script` in the built file.
#include <covey/extensions.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <sstream>
#include <stdexcept>

/// What to do, the name to register, and a word for the reason. As an inline variable, it also
/// shows whether a new build gets the variables of the one that it replaces.
inline char probe_script[64] = "<the script of the probe plug-in, padded with blanks>";

namespace {

class Probe : public covey::ThrottlingPlugin {
 public:
  Probe(std::string action, std::string word)
      : action_(std::move(action)), word_(std::move(word)) {}

  void observe_node(const covey::NodeSnapshot& node) override { node_ = node; }

  bool accepts_new_jobs() override {
    if (action_ == "crash-in-check") std::abort();
    if (action_ == "throw-in-check" && !std::ifstream(word_)) throw std::runtime_error("no file");
    while (action_ == "hang-in-check") ::pause();
    if (action_ == "observe") return node_.running == 0;
    return action_ != "refuse";
  }

  std::string reason() const override {
    if (action_ != "observe") return word_;
    std::ostringstream text;
    text << node_.status.name << " runs " << node_.running << " and holds " << node_.waiting
         << " with " << node_.settings.at("MaxThreads") << " threads and the password "
         << node_.settings.at("plugin.password");
    return text.str();
  }

 private:
  std::string action_;
  std::string word_;
  covey::NodeSnapshot node_;
};

bool in_trial() {
  std::string arguments;
  std::getline(std::ifstream("/proc/self/cmdline"), arguments);
  return arguments.ends_with(std::string("trial") + '\0');
}

}  // namespace

void covey_plugin_v1(const covey::PluginContext& context, covey::Extensions& extensions) {
  std::string action;
  std::string name;
  std::string word;
  std::istringstream(probe_script) >> action >> name >> word;
  std::cout << "the probe is loading" << std::endl;

  if (action == "throw") throw std::runtime_error("bad " + context.settings.at("password"));
  if (action == "crash") std::abort();
  if (action == "exit") std::_Exit(0);
  if (action == "crash-in-node" && !in_trial()) std::raise(SIGKILL);
  while (action == "hang" || (action == "hang-in-node" && !in_trial())) ::pause();

  if (action == "service" || action == "both")
    extensions.services[name] = [](const covey::StepContext& step) { return step.document; };
  if (action == "hook") extensions.release_hooks.emplace_back([word] { std::ofstream{word}; });
  if (action != "service") extensions.throttles[name] = std::make_shared<Probe>(action, word);
}
