#pragma once

#include "source_scene.h"

namespace covey::test {

using FileKind = intake::FileInfo::Kind;
using Texts = std::multiset<std::string>;

/// A simulated cluster whose intake `orders` watches `/in`.
struct IntakeScene : SourceScene {
  explicit IntakeScene(const Keys& more = {}, std::uint64_t seed = 1) : SourceScene(seed) {
    file_system.make_folder("/in");
    set({{"intake.orders.folder", "/in"}, {"intake.orders.process", "work"}});
    set(more);
  }

  void drop(const std::string& name, const std::string& content) {
    file_system.put("/in/" + name, content);
  }
  bool has(const std::string& name) { return file_system.files_under("/in").contains(name); }

  /// Each instance, as `LABEL=DOCUMENT`.
  Texts taken() {
    Texts all;
    for (const store::Instance& each : rows()) all.insert(each.label + "=" + original(each));
    return all;
  }
  Texts done() {
    Texts all;
    for (const auto& [path, content] : file_system.files_under("/in/done")) {
      if (!path.ends_with(".covey-done")) all.insert(content);
    }
    return all;
  }

  /// Runs until the folder has no file and no open batch.
  void run_empty(sim::FileSystem* own = nullptr) {
    const auto is_away = [](const auto& file) {
      const std::string& path = file.first;
      return path.starts_with("done/") || path.starts_with("rejects/") ||
             path.starts_with(".covey/new-");
    };
    sim::FileSystem& system = own != nullptr ? *own : file_system;
    REQUIRE(run_until([&] { return std::ranges::all_of(system.files_under("/in"), is_away); }));
  }
};

}  // namespace covey::test
