#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>
#include <string>

#include "base/hash.h"
#include "covey/endpoint.h"

// FILE_PING and S3_PING list a member as CLUSTER/HOST_PORT.covey1.
namespace covey {

/// The digit is the format's version. Other files, such as JGroups' own, are left alone.
inline constexpr std::string_view entry_extension = ".covey1";

/// A cluster's name may hold anything, but must name one folder inside the location.
inline std::string cluster_folder(const std::string& cluster) {
  std::string name = cluster.substr(0, 100);
  std::ranges::replace_if(
      name, [](unsigned char c) { return c > 127 || (!std::isalnum(c) && c != '-'); }, '_');
  return name == cluster ? name : fmt::format("{}-{:016x}", name, stable_hash(cluster));
}

inline std::string entry_name(const Endpoint& member) {
  // Windows shares allow no colon in a name.
  std::string host = member.host();
  std::ranges::replace(host, ':', '-');
  return fmt::format("{}_{}{}", host, member.port, entry_extension);
}

/// Nothing if the name is not an entry's.
inline std::optional<Endpoint> endpoint_in_entry(std::string name) {
  if (!name.ends_with(entry_extension)) return std::nullopt;
  std::ranges::replace(name, '-', ':');
  const std::size_t mark = name.rfind('_');
  std::uint16_t port = 0;
  std::from_chars(name.data() + (mark + 1), name.data() + name.size(), port);
  return port ? Endpoint::parse(name.substr(0, mark), port) : std::nullopt;
}

}  // namespace covey
