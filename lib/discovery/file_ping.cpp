#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <filesystem>
#include <fstream>

#include "base/hash.h"
#include "covey/directory.h"
#include "covey/error.h"
#include "discovery/layers.h"

namespace covey {
namespace {

/// The digit is the format's version. Other files, such as JGroups' own, are left alone.
constexpr std::string_view entry_extension = ".covey1";

/// A cluster's name may hold anything, but must name one folder inside the location.
std::string folder_name(const std::string& cluster) {
  std::string name = cluster.substr(0, 100);
  std::ranges::replace_if(
      name, [](unsigned char c) { return c > 127 || (!std::isalnum(c) && c != '-'); }, '_');
  return name == cluster ? name : fmt::format("{}-{:016x}", name, stable_hash(cluster));
}

/// An entry is an empty file named HOST_PORT, so that none is ever seen half written.
class FolderDirectory final : public Directory {
 public:
  explicit FolderDirectory(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::vector<Endpoint> list() override {
    std::vector<Endpoint> members;
    std::error_code error;
    for (const auto& file : std::filesystem::directory_iterator(folder_, error)) {
      if (file.path().extension() != entry_extension) continue;
      if (const auto member = endpoint_in(file.path().stem())) members.push_back(*member);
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
    // Windows shares allow no colon in a name.
    std::string host = member.host();
    std::ranges::replace(host, ':', '-');
    return folder_ / fmt::format("{}_{}{}", host, member.port, entry_extension);
  }

  static std::optional<Endpoint> endpoint_in(std::string stem) {
    std::ranges::replace(stem, '-', ':');
    const std::size_t mark = stem.rfind('_');
    std::uint16_t port = 0;
    std::from_chars(stem.data() + (mark + 1), stem.data() + stem.size(), port);
    return port ? Endpoint::parse(stem.substr(0, mark), port) : std::nullopt;
  }

  [[noreturn]] void fail(std::string_view action, std::error_code error) const {
    throw Error(fmt::format("cannot {} {}: {}", action, folder_.string(), error.message()));
  }

  std::filesystem::path folder_;
};

std::unique_ptr<Protocol> create_file_ping(Environment& environment, const Attributes& attributes) {
  const auto folder =
      std::filesystem::absolute(attributes.text("location")) / folder_name(environment.cluster());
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
