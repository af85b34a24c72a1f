#include "runtime/plugins.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "config/text.h"
#include "covey/error.h"
#include "runtime/plugin_file.h"
#include "runtime/spawn.h"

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

void* open_library(const std::string& path) {
  if (void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  const std::string cause = ::dlerror();
  throw Error(cause.starts_with(path + ": ") ? cause.substr(path.size() + 2) : cause);
}

void call_entry_point(void* library, const PluginContext& context, Extensions& extensions) {
  void* entry = ::dlsym(library, "covey_plugin_v1");
  if (!entry) throw Error("it does not export covey_plugin_v1");
  try {
    reinterpret_cast<decltype(&covey_plugin_v1)>(entry)(context, extensions);
  } catch (const std::exception& error) {
    throw Error(fmt::format("covey_plugin_v1 threw: {}", error.what()));
  } catch (...) {
    throw Error("covey_plugin_v1 threw");
  }
}

void load_library(const std::string& path, const PluginContext& context, Extensions& extensions) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw_errno("it cannot be read");
  std::ostringstream bytes;
  bytes << file.rdbuf();
  check_plugin_file(bytes.view());

  const auto earlier = extensions.throttles;
  call_entry_point(open_library(path), context, extensions);
  for (const auto& [name, throttle] : earlier) {
    if (extensions.throttles[name] != throttle) {
      throw Error(fmt::format("there is already a throttle named {}", name));
    }
  }
}

}  // namespace

PluginSettings read_plugin_settings(config::Settings& keys, const std::string& node,
                                    bool shared_store) {
  PluginSettings settings{config::split(keys.text("node.plugins"), ","), {.node = node}};
  const std::string accept = "node.acceptPlugins";
  settings.accepts_deployed = keys.boolean(accept, false);
  if (settings.accepts_deployed && !shared_store)
    keys.reject(accept, "plug-ins are deployed through a shared store, and store.url is memory");
  const std::string timeout = "node.pluginTimeout";
  settings.timeout =
      keys.time(timeout, settings.timeout, std::chrono::seconds(1), std::chrono::minutes(10));
  if (keys.has(timeout) && !settings.accepts_deployed)
    keys.ignore(timeout, accept + " is not true");

  const std::string prefix = "plugin.";
  for (const std::string& key : keys.keys(prefix)) {
    settings.context.settings[key.substr(prefix.size())] = keys.text(key);
    if (settings.folders.empty() && !settings.accepts_deployed)
      keys.ignore(key, "node.plugins names no folder, and " + accept + " is not true");
  }
  return settings;
}

std::vector<std::string> load_plugins(const PluginSettings& settings, Extensions& extensions,
                                      const LogSink& log) {
  std::vector<std::string> names;
  for (const auto& [name, path] : find_libraries(settings.folders)) {
    try {
      load_library(path, settings.context, extensions);
    } catch (const std::exception& error) {
      throw ConfigError(fmt::format("cannot load the plug-in {}: {}", path, error.what()));
    }
    if (log) log(LogLevel::info, "loaded the plug-in " + path);
    names.push_back(std::filesystem::path(name).stem());
  }
  return names;
}

Extensions load_plugin_from_memory(std::string library, const PluginContext& context) {
  check_plugin_file(library);
  weaken_unique_symbols(library);
  Descriptor file = memory_file("covey-plugin", library);
  if (::fcntl(file.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) != 0)
    throw_errno("sealing the plug-in");
  void* opened = open_library(fmt::format("/proc/self/fd/{}", file.get()));
  // dlopen knows a library by its path, so no later one may get this descriptor's number.
  file.release();
  Extensions extensions;
  call_entry_point(opened, context, extensions);
  return extensions;
}

}  // namespace covey::runtime
