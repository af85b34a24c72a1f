#include <fmt/core.h>

#include <cerrno>
#include <filesystem>
#include <fstream>

#include "covey/directory.h"
#include "covey/error.h"
#include "discovery/entry_names.h"
#include "discovery/layers.h"

namespace covey {
namespace {

/// An entry is an empty file, so that none is ever seen half written.
class FolderDirectory final : public Directory {
 public:
  explicit FolderDirectory(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::vector<Endpoint> list() override {
    std::vector<Endpoint> members;
    std::error_code error;
    for (const auto& file : std::filesystem::directory_iterator(folder_, error)) {
      if (const auto member = endpoint_in_entry(file.path().filename())) members.push_back(*member);
    }
    if (error) fail("read", error);
    return members;
  }

  void add(const Endpoint& member) override {
    std::error_code error;
    create_directories(folder_, error);
    if (error) fail("make", error);
    if (exists(path_of(member), error) || std::ofstream(path_of(member))) return;
    fail("write to", {errno, std::generic_category()});
  }

  void remove(const Endpoint& member) override {
    std::error_code error;
    std::filesystem::remove(path_of(member), error);
    if (error) fail("remove an entry from", error);
  }

 private:
  std::filesystem::path path_of(const Endpoint& member) const {
    return folder_ / entry_name(member);
  }

  [[noreturn]] void fail(std::string_view action, std::error_code error) const {
    throw Error(fmt::format("cannot {} {}: {}", action, folder_.string(), error.message()));
  }

  std::filesystem::path folder_;
};

std::unique_ptr<Protocol> create_file_ping(Environment& environment, const Attributes& attributes) {
  const auto folder = std::filesystem::absolute(attributes.text("location")) /
                      cluster_folder(environment.cluster());
  return create_discovery(environment, std::make_unique<FolderDirectory>(folder),
                          attributes.duration("stale_after"));
}

}  // namespace

LayerType file_ping_layer() {
  return {
      "FILE_PING",
      "Finds members through a folder that all of them share",
      Rank::discovery,
      {{"location", AttributeType::text, "/tmp/jgroups", "The folder; each cluster has one inside"},
       {"stale_after", AttributeType::duration, "1m",
        "An entry that has been outside the view this long is removed", 1000}},
      create_file_ping};
}

}  // namespace covey
