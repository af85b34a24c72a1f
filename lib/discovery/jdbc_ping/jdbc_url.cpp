#include "jdbc_ping/jdbc_url.h"

#include <fmt/core.h>
#include <libpq-fe.h>

#include <map>
#include <utility>

#include "config/text.h"
#include "covey/error.h"

namespace covey {
namespace {

using UriParameters = std::map<std::string, std::string>;

/// Java writes a space as `+`, and libpq allows no bare `=` in a value.
std::string for_libpq(std::string_view value) {
  std::string encoded;
  for (const char c : value) {
    encoded += c == '+' || c == ' ' ? "%20" : c == '=' ? "%3D" : std::string(1, c);
  }
  return encoded;
}

/// False for a parameter that has no counterpart.
bool translate_parameter(const std::string& name, const std::string& value, UriParameters& out) {
  static const UriParameters counterparts{{"user", "user"},
                                          {"password", "password"},
                                          {"sslmode", "sslmode"},
                                          {"sslrootcert", "sslrootcert"},
                                          {"sslcert", "sslcert"},
                                          {"sslkey", "sslkey"},
                                          {"sslpassword", "sslpassword"},
                                          {"gssEncMode", "gssencmode"},
                                          {"channelBinding", "channel_binding"},
                                          {"connectTimeout", "connect_timeout"},
                                          {"ApplicationName", "application_name"}};
  if (const auto found = counterparts.find(name); found != counterparts.end()) {
    out[found->second] = value;
  } else if (name == "options") {
    out["options"] += "%20" + value;
  } else if (name == "currentSchema") {
    out["options"] += "%20-csearch_path%3D" + value;
  } else if (name == "ssl") {
    if (config::lower(value) != "false") out.try_emplace("sslmode", "verify-full");
  } else if (name == "targetServerType" && (value == "primary" || value == "master")) {
    out["target_session_attrs"] = "read-write";
  } else if (config::lower(name).starts_with("ssl")) {
    throw ConfigError(fmt::format(
        "connection_url: {} is for Java only; use sslmode and sslrootcert", config::excerpt(name)));
  } else {
    return false;
  }
  return true;
}

PostgresAddress translate_url(std::string_view rest) {
  const std::size_t query = std::min(rest.find('?'), rest.size());
  const std::string_view place = rest.substr(0, query);
  PostgresAddress address{place.starts_with("//") ? fmt::format("postgresql:{}", place)
                                                  : fmt::format("postgresql://localhost/{}",
                                                                place == "/" ? "" : place)};
  UriParameters parameters;
  for (const std::string& pair :
       config::split(rest.substr(std::min(query + 1, rest.size())), "&")) {
    const std::size_t sign = std::min(pair.find('='), pair.size());
    const std::string name = pair.substr(0, sign);
    if (!translate_parameter(name, for_libpq(pair.substr(std::min(sign + 1, pair.size()))),
                             parameters)) {
      address.ignored.push_back(config::excerpt(name));
    }
  }
  char separator = '?';
  for (const auto& [name, value] : parameters) {
    address.uri += fmt::format("{}{}={}", std::exchange(separator, '&'), name, value);
  }
  return address;
}

}  // namespace

PostgresAddress read_jdbc_url(const std::string& url) {
  constexpr std::string_view scheme = "jdbc:postgresql:";
  PostgresAddress address{url};
  if (url.starts_with(scheme)) {
    address = translate_url(std::string_view(url).substr(scheme.size()));
  } else if (!url.starts_with("postgresql://") && !url.starts_with("postgres://")) {
    const std::size_t end = url.starts_with("jdbc:") ? url.find(':', 5) : 0;
    throw ConfigError(fmt::format(
        "connection_url must begin with {}{}; for other databases use FILE_PING or DNS_PING",
        scheme, end ? ", not " + config::excerpt(url.substr(0, end)) : ""));
  }
  // libpq's own message would quote the password.
  PQconninfoOption* options = PQconninfoParse(address.uri.c_str(), nullptr);
  if (!options) throw ConfigError("connection_url is malformed; a '%' in it must be written %25");
  PQconninfoFree(options);
  return address;
}

}  // namespace covey
