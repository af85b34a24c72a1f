#include "runtime/plugins.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <filesystem>

#include "config/text.h"
#include "covey/error.h"

namespace covey::runtime {
namespace {

/// Whoever can write a plug-in can run code as the node.
void refuse_if_open_to_all(const std::filesystem::path& path) {
  std::error_code unreadable;
  const auto status = std::filesystem::status(path, unreadable);
  using std::filesystem::perms;
  if (unreadable || (status.permissions() & perms::others_write) == perms::none) return;
  throw ConfigError(
      fmt::format("node.plugins: every user can write to {0}; run: chmod o-w {0}", path.string()));
}

/// Maps file names to paths. A later folder's library replaces an earlier one of the same name.
std::map<std::string, std::string> find_libraries(const std::vector<std::string>& folders) {
  std::map<std::string, std::string> libraries;
  for (const std::string& folder : folders) {
    refuse_if_open_to_all(folder);
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
      const std::string name = entry.path().filename();
      if (name.ends_with(".so") && !name.starts_with('.')) {
        refuse_if_open_to_all(entry.path());
        libraries[name] = std::filesystem::absolute(entry.path());
      }
    }
    if (error) {
      throw ConfigError(fmt::format("node.plugins: cannot read {}: {}", folder, error.message()));
    }
  }
  return libraries;
}

void load_library(const std::string& path, const PluginContext& context, Extensions& extensions) {
  void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) throw Error(::dlerror());
  void* entry = ::dlsym(library, "covey_plugin_v1");
  if (!entry) throw Error("it does not export covey_plugin_v1");

  const auto earlier = extensions.throttles;
  reinterpret_cast<decltype(&covey_plugin_v1)>(entry)(context, extensions);
  for (const auto& [name, throttle] : earlier) {
    if (extensions.throttles[name] != throttle) {
      throw Error(fmt::format("there is already a throttle named {}", name));
    }
  }
}

}  // namespace

PluginSettings read_plugin_settings(config::Settings& keys, const std::string& node) {
  PluginSettings settings{config::split(keys.text("node.plugins"), ","), {.node = node}};
  const std::string prefix = "plugin.";
  for (const std::string& key : keys.keys(prefix)) {
    settings.context.settings[key.substr(prefix.size())] = keys.text(key);
    if (settings.folders.empty()) keys.ignore(key, "node.plugins names no folder");
  }
  return settings;
}

void load_plugins(const PluginSettings& settings, Extensions& extensions, const LogSink& log) {
  for (const auto& [name, path] : find_libraries(settings.folders)) {
    try {
      load_library(path, settings.context, extensions);
    } catch (const std::exception& error) {
      throw ConfigError(fmt::format("cannot load the plug-in {}: {}", path, error.what()));
    } catch (...) {
      throw ConfigError(fmt::format("cannot load the plug-in {}: it threw", path));
    }
    if (log) log(LogLevel::info, "loaded the plug-in " + path);
  }
}

}  // namespace covey::runtime
