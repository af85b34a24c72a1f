#include "transports/addresses.h"

#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <optional>

#include "config/pattern.h"
#include "config/text.h"
#include "covey/error.h"
#include "stack/bind_address_error.h"
#include "transports/sockets.h"

namespace covey {
namespace {

using Fits = std::function<bool(const LocalAddress&)>;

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
  return [subject, pattern = config::Pattern(entry.substr(colon + 1))](const LocalAddress& local) {
    return pattern.matches(subject(local));
  };
}

/// Null unless `entry` is a keyword or a pattern. GLOBAL, SITE_LOCAL and NON_LOOPBACK fit only
/// addresses of `family`, so that a list of them gives every host an address of one IP version.
Fits address_rule(const std::string& entry, Endpoint::Family family) {
  Fits keyword = keyword_rule(entry);
  if (!keyword) return pattern_rule(entry);
  const std::string word = config::lower(entry);
  if (word.starts_with("loopback") || word.starts_with("link")) return keyword;
  return [keyword, family](const LocalAddress& local) {
    return local.endpoint.family == family && keyword(local);
  };
}

/// The preferred family, unless it has only loopback and link-local addresses and the other one has
/// more, as on a host without IPv4. `candidates` are sorted best first.
Endpoint::Family family_in_use(const std::vector<LocalAddress>& candidates,
                               Endpoint::Family preferred) {
  return candidates.empty() ? preferred : candidates.front().endpoint.family;
}

void sort_best_first(std::vector<LocalAddress>& candidates, Endpoint::Family preferred) {
  std::ranges::stable_sort(candidates, {}, [&](const LocalAddress& local) {
    const Endpoint& endpoint = local.endpoint;
    return std::tuple(is_link_local(endpoint), endpoint.is_loopback(),
                      endpoint.family != preferred);
  });
}

std::vector<Endpoint> addresses_of(std::string name) {
  if (const auto literal = Endpoint::parse(name, 0)) return {*literal};
  if (const std::string word = config::lower(name);
      word == "use-localhost" || word == "use_localhost") {
    char own[NI_MAXHOST] = "";
    gethostname(own, sizeof own - 1);
    name = own;
  }
  return look_up_host(name);
}

std::optional<LocalAddress> first_fit(const std::string& entry,
                                      const std::vector<LocalAddress>& candidates,
                                      Endpoint::Family family) {
  if (const Fits fits = address_rule(entry, family)) {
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

bool is_link_local(const Endpoint& endpoint) {
  const auto& bytes = endpoint.address;
  if (endpoint.family == Endpoint::Family::v6) return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80;
  return bytes[0] == 169 && bytes[1] == 254;
}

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

std::vector<LocalAddress> local_addresses(bool even_if_down) {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) throw Error("cannot list network interfaces: " + error_text(errno));
  std::vector<LocalAddress> found;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || ((entry->ifa_flags & IFF_UP) == 0 && !even_if_down)) continue;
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
      throw BindAddressError(fmt::format(
          "bind_interface={} has no address on this host, which has {}", bind_interface, known));
    }
  }
  sort_best_first(candidates, preferred);
  if (bind_addr.empty() && !candidates.empty()) return candidates.front();

  const Endpoint::Family family = family_in_use(candidates, preferred);
  for (const std::string& entry : config::split_addresses(bind_addr)) {
    try {
      if (const auto found = first_fit(entry, candidates, family)) return *found;
    } catch (const ConfigError& error) {
      throw BindAddressError(fmt::format("bind_addr: {}", error.what()));
    }
  }
  throw BindAddressError(fmt::format("bind_addr={} names no address of this host{}, which has {}",
                                     config::excerpt(bind_addr),
                                     bind_interface.empty() ? "" : " on " + bind_interface,
                                     known.empty() ? "no interface up" : known));
}

LocalAddress bind_address(const Attributes& attributes, Endpoint::Family preferred) {
  const std::string& version = attributes.text("ip_version");
  if (!version.empty()) preferred = version == "6" ? Endpoint::Family::v6 : Endpoint::Family::v4;
  return choose_address(attributes.text("bind_addr"), attributes.text("bind_interface"),
                        local_addresses(), preferred);
}

Endpoint external_address(const std::string& external_addr, const Endpoint& bound) {
  std::vector<LocalAddress> candidates = local_addresses();
  std::erase_if(candidates,
                [&](const auto& local) { return local.endpoint.family != bound.family; });
  sort_best_first(candidates, bound.family);
  for (const std::string& entry : config::split_addresses(external_addr)) {
    if (const Fits fits = address_rule(entry, bound.family)) {
      const auto found = std::ranges::find_if(candidates, fits);
      if (found != candidates.end()) return found->endpoint.with_port(bound.port);
      continue;
    }
    for (const Endpoint& found : addresses_of(entry)) {
      if (found.family == bound.family) return found.with_port(bound.port);
    }
  }
  throw ConfigError(
      fmt::format("external_addr={} has no address of the same IP version as bind_addr, {}",
                  config::excerpt(external_addr), bound.host()));
}

Endpoint advertised_address(const Attributes& attributes, const Endpoint& bound) {
  const std::string& written = attributes.text("external_addr");
  const Endpoint advertised = written.empty() ? bound : external_address(written, bound);
  const auto port = static_cast<std::uint16_t>(attributes.integer("external_port"));
  return port != 0 ? advertised.with_port(port) : advertised;
}

}  // namespace covey
