// The soak run's steps. Each notes in a ledger, outside the store, that it has started.
#include <covey/extensions.h>
#include <fcntl.h>
#include <unistd.h>

#include <stdexcept>
#include <thread>

void covey_plugin_v1(const covey::PluginContext& context, covey::Extensions& extensions) {
  using namespace std::chrono;
  const std::string& path = context.settings.at("ledger");
  const int ledger = ::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  extensions.services["noted"] = [ledger](const covey::StepContext& step) {
    const std::string name(step.step);
    const auto now = duration_cast<milliseconds>(system_clock::now().time_since_epoch());
    // One write to a file in append mode is neither torn nor lost by a kill.
    const std::string line = std::to_string(step.instance) + ' ' + name + ' ' +
                             std::string(step.node) + ' ' + std::to_string(now.count()) + '\n';
    if (::write(ledger, line.data(), line.size()) != std::ssize(line)) {
      throw std::runtime_error("cannot write the ledger");
    }
    // A quick step shares its turn and its commit with others, and a slow one does not.
    if (name == "two") std::this_thread::sleep_for(milliseconds(step.instance % 50 == 0 ? 200 : 5));
    return covey::Bytes(std::string(step.document.view()) + ' ' + name);
  };
}
