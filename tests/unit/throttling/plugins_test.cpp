#include "runtime/plugins.h"

#include "fixture.h"

namespace covey::throttling {
namespace {

struct PluginFolders {
  PluginFolders() { std::filesystem::create_symlink(EXAMPLE_PLUGIN, shared / "maintenance.so"); }

  void load() { runtime::load_plugins(settings, extensions, {}); }

  std::filesystem::path shared = test::scratch_folder();
  std::filesystem::path own = test::scratch_folder();
  config::Settings keys = keys_of({{"node.plugins", shared.string() + ", " + own.string()},
                                   {"plugin.maintenance.folder", own.string()}});
  runtime::PluginSettings settings = runtime::read_plugin_settings(keys, "node1", true);
  Extensions extensions;
};

}  // namespace

TEST_CASE_FIXTURE(PluginFolders, "a folder that every user may write is refused") {
  std::filesystem::permissions(shared, std::filesystem::perms::all);
  CHECK_THROWS_WITH(load(), doctest::Contains(shared.c_str()));
}

TEST_CASE_FIXTURE(PluginFolders, "the example plug-in is loaded, and learns its node's settings") {
  write_file(own / "README.txt", "not a library");
  write_file(own / "._maintenance.so", "left by a copy from macOS");
  SUBCASE("from the shared folder") {}
  SUBCASE("from the node's own folder, which wins") {
    std::filesystem::rename(shared / "maintenance.so", own / "maintenance.so");
    write_file(shared / "maintenance.so", "never opened");
  }
  load();
  ThrottlingPlugin& plugin = *extensions.throttles.at("maintenance");
  CHECK(plugin.accepts_new_jobs());
  write_file(own / "node1.maintenance", "new disks\n");
  CHECK(!plugin.accepts_new_jobs());
  CHECK(plugin.reason() == "new disks");
  plugin.observe_node({.running = 2});
  CHECK(plugin.reason() == "new disks (2 still running)");
}

TEST_CASE_FIXTURE(PluginFolders,
                  "a plug-in that cannot be loaded stops the start, with the cause") {
  const char* cause = "";
  SUBCASE("no folder") {
    std::filesystem::remove(own);
    cause = "node.plugins: cannot read";
  }
  SUBCASE("no library") {
    write_file(own / "text.so", "not a library");
    cause = "text.so";
  }
  SUBCASE("no entry") {
    std::filesystem::create_symlink(PLAIN_LIBRARY, own / "plain.so");
    cause = "does not export covey_plugin_v1";
  }
  SUBCASE("it throws") {
    settings.context.settings.clear();
    cause = "maintenance.so: covey_plugin_v1 threw: set plugin.maintenance.folder";
  }
  SUBCASE("its throttle's name is taken") {
    std::filesystem::create_symlink(EXAMPLE_PLUGIN, own / "second.so");
    cause = "already a throttle named maintenance";
  }
  CHECK_THROWS_WITH_AS(load(), doctest::Contains(cause), ConfigError);
}

}  // namespace covey::throttling
