// A throttling plug-in: its node takes no new work while a file exists.
//
//   c++ -std=c++20 -shared -fPIC maintenance.cpp -o plugins/maintenance.so
//   covey node -D node.plugins=plugins -D plugin.maintenance.folder=/run/covey
//   echo "new disks" > /run/covey/NODE.maintenance
//
// Nodes with node.acceptPlugins=true need no folder: covey plugin deploy maintenance.so
#include <covey/extensions.h>

#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <utility>

namespace {

class Maintenance : public covey::ThrottlingPlugin {
 public:
  explicit Maintenance(std::filesystem::path flag) : flag_(std::move(flag)) {}

  void observe_node(const covey::NodeSnapshot& node) override { running_ = node.running; }

  bool accepts_new_jobs() override { return !std::filesystem::exists(flag_); }

  std::string reason() const override {
    std::ifstream file(flag_);
    std::string line;
    std::getline(file, line);
    return running_ == 0 ? line : line + " (" + std::to_string(running_) + " still running)";
  }

 private:
  std::filesystem::path flag_;
  int running_ = 0;
};

}  // namespace

void covey_plugin_v1(const covey::PluginContext& context, covey::Extensions& extensions) {
  const auto folder = context.settings.find("maintenance.folder");
  if (folder == context.settings.end()) throw std::runtime_error("set plugin.maintenance.folder");
  extensions.throttles["maintenance"] = std::make_shared<Maintenance>(
      std::filesystem::path(folder->second) / (context.node + ".maintenance"));
}
