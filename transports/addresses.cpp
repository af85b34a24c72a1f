#include "transports/addresses.h"

#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <regex.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <sstream>

#include "covey/error.h"
#include "transports/sockets.h"

namespace covey {
namespace {

using Fits = std::function<bool(const LocalAddress&)>;

bool is_link_local(const Endpoint& endpoint) {
  const auto& bytes = endpoint.address;
  if (endpoint.family == Endpoint::Family::v6) return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80;
  return bytes[0] == 169 && bytes[1] == 254;
}

bool is_site_local(const Endpoint& endpoint) {
  const auto& bytes = endpoint.address;
  if (endpoint.family == Endpoint::Family::v6) {
    return (bytes[0] & 0xfe) == 0xfc || (bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0xc0);
  }
  return bytes[0] == 10 || (bytes[0] == 172 && (bytes[1] & 0xf0) == 16) ||
         (bytes[0] == 192 && bytes[1] == 168);
}

/// Null unless `word` is one of JGroups' keywords.
Fits keyword_rule(std::string word) {
  std::ranges::replace(word, '-', '_');
  const auto is = [&](const char* keyword) { return strcasecmp(word.c_str(), keyword) == 0; };
  if (is("loopback")) return [](const auto& local) { return local.endpoint.is_loopback(); };
  if (is("non_loopback")) return [](const auto& local) { return !local.endpoint.is_loopback(); };
  if (is("link_local")) return [](const auto& local) { return is_link_local(local.endpoint); };
  if (is("site_local")) return [](const auto& local) { return is_site_local(local.endpoint); };
  if (!is("global")) return nullptr;
  return [](const LocalAddress& local) {
    const Endpoint& endpoint = local.endpoint;
    return !endpoint.is_loopback() && !is_link_local(endpoint) && !is_site_local(endpoint);
  };
}

bool matches_whole(std::string pattern, const std::string& text) {
  for (auto at = pattern.find("\\d"); at != std::string::npos; at = pattern.find("\\d", at)) {
    pattern.replace(at, 2, "[0-9]");  // The one common piece of Java's syntax that POSIX lacks.
  }
  regex_t compiled;
  if (regcomp(&compiled, ("^(" + pattern + ")$").c_str(), REG_EXTENDED | REG_NOSUB) != 0) {
    throw ConfigError(fmt::format("bind_addr: '{}' is not a regular expression", pattern));
  }
  const bool matched = regexec(&compiled, text.c_str(), 0, nullptr, 0) == 0;
  regfree(&compiled);
  return matched;
}

std::string name_of_address(const LocalAddress& local) {
  const SocketAddress address(local.endpoint, local.index);
  char name[NI_MAXHOST] = "";
  getnameinfo(address.get(), address.size, name, sizeof name, nullptr, 0, 0);
  return name;
}

/// Null unless `entry` is a `match-*` pattern.
Fits pattern_rule(const std::string& entry) {
  const std::size_t colon = entry.find(':');
  if (colon == std::string::npos) return nullptr;
  const std::string kind = entry.substr(0, colon);
  std::function<std::string(const LocalAddress&)> subject;
  if (kind == "match-interface") subject = &LocalAddress::interface;
  if (kind == "match-address") subject = [](const auto& local) { return local.endpoint.host(); };
  if (kind == "match-host") subject = name_of_address;
  if (!subject) return nullptr;
  return [subject, pattern = entry.substr(colon + 1)](const LocalAddress& local) {
    return matches_whole(pattern, subject(local));
  };
}

std::vector<Endpoint> addresses_of(std::string name) {
  if (const auto literal = Endpoint::parse(name, 0)) return {*literal};
  if (name == "use-localhost") {
    char own[NI_MAXHOST] = "";
    gethostname(own, sizeof own - 1);
    name = own;
  }
  return look_up_host(name);
}

std::optional<LocalAddress> first_fit(const std::string& entry,
                                      const std::vector<LocalAddress>& candidates) {
  Fits fits = keyword_rule(entry);
  if (!fits) fits = pattern_rule(entry);
  if (fits) {
    const auto found = std::ranges::find_if(candidates, fits);
    return found != candidates.end() ? std::optional(*found) : std::nullopt;
  }
  const std::size_t percent = entry.find('%');
  const std::string zone = percent == std::string::npos ? "" : entry.substr(percent + 1);
  for (const Endpoint& wanted : addresses_of(entry)) {
    for (const LocalAddress& local : candidates) {
      // All of 127/8 belongs to the loopback interface, which lists only one address of it.
      const bool same =
          local.endpoint == wanted || (wanted.is_loopback() && local.endpoint.is_loopback() &&
                                       wanted.family == local.endpoint.family);
      const bool in_zone =
          zone.empty() || zone == local.interface || zone == std::to_string(local.index);
      if (same && in_zone) return LocalAddress{wanted, local.interface, local.index};
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<Endpoint> look_up_host(const std::string& name) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* list = nullptr;
  if (getaddrinfo(name.c_str(), nullptr, &hints, &list) != 0) return {};
  std::vector<Endpoint> found;
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    const Endpoint endpoint = to_endpoint(entry->ai_addr);
    if (std::ranges::find(found, endpoint) == found.end()) found.push_back(endpoint);
  }
  freeaddrinfo(list);
  std::ranges::stable_sort(found, {}, &Endpoint::family);
  return found;
}

std::vector<LocalAddress> local_addresses() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) throw Error("cannot list network interfaces: " + error_text(errno));
  std::vector<LocalAddress> found;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_flags & IFF_UP) == 0) continue;
    const Endpoint endpoint = to_endpoint(entry->ifa_addr);
    if (!endpoint.empty()) {
      found.push_back({endpoint, entry->ifa_name, if_nametoindex(entry->ifa_name)});
    }
  }
  freeifaddrs(list);
  return found;
}

LocalAddress choose_address(const std::string& bind_addr, const std::string& bind_interface,
                            std::vector<LocalAddress> candidates, Endpoint::Family preferred) {
  std::string known;
  for (const LocalAddress& local : candidates) {
    known += fmt::format("{}{} on {}", known.empty() ? "" : ", ", local.endpoint.host(),
                         local.interface);
  }
  if (!bind_interface.empty()) {
    std::erase_if(candidates, [&](const auto& local) { return local.interface != bind_interface; });
    if (candidates.empty()) {
      throw ConfigError(fmt::format("bind_interface={} has no address on this host, which has {}",
                                    bind_interface, known));
    }
  }
  std::ranges::stable_sort(candidates, {}, [&](const LocalAddress& local) {
    const Endpoint& endpoint = local.endpoint;
    return std::tuple(is_link_local(endpoint), endpoint.is_loopback(),
                      endpoint.family != preferred);
  });
  if (bind_addr.empty() && !candidates.empty()) return candidates.front();

  std::istringstream entries(bind_addr);
  for (std::string entry; std::getline(entries >> std::ws, entry, ',');) {
    entry.erase(entry.find_last_not_of(" \t\r\n") + 1);
    if (entry.empty()) continue;
    if (const auto found = first_fit(entry, candidates)) return *found;
  }
  throw ConfigError(fmt::format("bind_addr={} names no address of this host{}, which has {}",
                                bind_addr, bind_interface.empty() ? "" : " on " + bind_interface,
                                known.empty() ? "no interface up" : known));
}

LocalAddress bind_address(const Attributes& attributes, Endpoint::Family preferred) {
  return choose_address(attributes.text("bind_addr"), attributes.text("bind_interface"),
                        local_addresses(), preferred);
}

Endpoint advertised_address(const Attributes& attributes, const Endpoint& bound) {
  Endpoint advertised = bound;
  if (const std::string& name = attributes.text("external_addr"); !name.empty()) {
    const auto found = addresses_of(name);
    const auto fitting = std::ranges::find(found, bound.family, &Endpoint::family);
    if (fitting == found.end()) {
      throw ConfigError(
          fmt::format("external_addr={} has no address of the same IP version as bind_addr, {}",
                      name, bound.host()));
    }
    advertised = fitting->with_port(bound.port);
  }
  const auto port = static_cast<std::uint16_t>(attributes.integer("external_port"));
  return port != 0 ? advertised.with_port(port) : advertised;
}

}  // namespace covey
