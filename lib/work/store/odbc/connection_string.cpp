#include "store/odbc/connection_string.h"

#include <fmt/format.h>
#include <odbcinst.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <set>
#include <string_view>
#include <vector>

#include "base/secrets.h"
#include "covey/error.h"

namespace covey::store::odbc {
namespace {

constexpr std::string_view odbc_scheme = "odbc:";
constexpr std::size_t max_connection_string = 8000;

std::string_view without_blanks(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

[[noreturn]] void refuse_connection_string(std::string_view cause) {
  throw ConfigError(
      fmt::format("{}; write odbc:DSN=NAME;UID=USER;PWD=PASSWORD or odbc:Driver=NAME;.., with "
                  "{{braces}} around a value that holds a semicolon",
                  cause));
}

/// Removes a value in braces from the front of `rest`, and returns it. In it, `}}` stands for `}`.
std::string take_braced(std::string_view& rest) {
  std::string value;
  for (std::size_t at = 1; at < rest.size(); ++at) {
    if (rest[at] == '}' && rest.substr(++at, 1) != "}") {
      rest.remove_prefix(at);
      return value;
    }
    value += rest[at];
  }
  refuse_connection_string("a { is never closed");
}

bool tells_the_place(const std::string& name) {
  static const std::set<std::string_view> names{"dsn",  "driver",   "server", "servername",
                                                "host", "hostname", "port",   "database"};
  return names.contains(name);
}

bool holds_a_secret(const std::string& name) {
  return std::ranges::any_of(std::array{"pwd", "pass", "secret", "token", "key", "pqopt"},
                             [&](const char* word) { return name.find(word) != name.npos; });
}

/// Reads a value of unixODBC's files, or the names of their sections if `section` is null.
std::vector<std::string> profile_strings(const char* file, const char* section, const char* name) {
  std::vector<char> buffer(16 << 10);
  SQLGetPrivateProfileString(section, name, "", buffer.data(), static_cast<int>(buffer.size()) - 2,
                             file);
  std::vector<std::string> strings;
  for (const char* at = buffer.data(); *at != '\0'; at += strings.back().size() + 1)
    strings.emplace_back(at);
  return strings;
}

std::string sections_in(const char* file) {
  const std::vector<std::string> names = profile_strings(file, nullptr, nullptr);
  return names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "));
}

}  // namespace

bool is_odbc_url(const std::string& url) {
  return url.starts_with(odbc_scheme);
}

ConnectionString::ConnectionString(const std::string& url) {
  if (url.size() > max_connection_string)
    throw ConfigError(fmt::format("it is longer than {} bytes", max_connection_string));
  std::string_view rest = std::string_view(url).substr(odbc_scheme.size());
  while (!(rest = without_blanks(rest)).empty()) {
    if (rest.front() == ';') {
      rest.remove_prefix(1);
      continue;
    }
    const std::size_t sign = rest.find_first_of("=;");
    if (sign == rest.npos || sign == 0 || rest[sign] != '=')
      refuse_connection_string("one of its parts is not NAME=value");
    const std::string name(without_blanks(rest.substr(0, sign)));
    const std::string_view start = rest = without_blanks(rest.substr(sign + 1));
    const bool braced = rest.starts_with('{');
    const std::string inside = braced ? take_braced(rest) : "";
    const std::string_view bare = rest.substr(0, rest.find(';'));
    if (braced && !without_blanks(bare).empty()) refuse_connection_string("text follows a }");
    rest.remove_prefix(bare.size());
    const std::string written(without_blanks(start.substr(0, start.size() - rest.size())));
    add(name, braced ? inside : written, written);
  }
  if (!values_.contains("dsn") && !values_.contains("driver") && !values_.contains("filedsn"))
    refuse_connection_string("it names no DSN and no Driver");
  if (location_.ends_with(';')) location_.pop_back();
}

void ConnectionString::add(const std::string& name, const std::string& value,
                           const std::string& written) {
  std::string lower = name;
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  values_.emplace(lower, value);
  text_ += fmt::format("{}={};", name, written);
  // A password that follows a forgotten semicolon ends up in another attribute's value.
  if (tells_the_place(lower))
    location_ += fmt::format("{}={};", name, value.find('=') == value.npos ? value : "***");
}

std::string ConnectionString::without_secrets(std::string message) const {
  for (const auto& [name, value] : values_) {
    const std::string secret = holds_a_secret(name)            ? value
                               : value.find('=') != value.npos ? value.substr(value.rfind('=') + 1)
                                                               : "";
    mask_secret(message, secret);
  }
  return message;
}

std::string ConnectionString::driver_fault() const {
  std::string driver;
  if (const auto named = values_.find("driver"); named != values_.end()) {
    driver = named->second;
  } else if (const auto source = values_.find("dsn"); source != values_.end()) {
    const auto found = profile_strings("odbc.ini", source->second.c_str(), "Driver");
    if (found.empty()) {
      return without_secrets(
          fmt::format("odbc.ini has no data source '{}' with a Driver; it has {}", source->second,
                      sections_in("odbc.ini")));
    }
    driver = found.front();
  } else {
    return {};
  }
  auto files = profile_strings("odbcinst.ini", driver.c_str(), "Driver64");
  if (files.empty()) files = profile_strings("odbcinst.ini", driver.c_str(), "Driver");
  if (files.empty() && driver.find('/') == driver.npos && driver.find(".so") == driver.npos) {
    return without_secrets(fmt::format("odbcinst.ini has no driver '{}'; it has {}", driver,
                                       sections_in("odbcinst.ini")));
  }
  // A library without a folder is looked for in places that only the driver manager knows.
  const std::string& file = files.empty() ? driver : files.front();
  std::error_code absent;
  if (!file.starts_with('/') || std::filesystem::exists(file, absent)) return {};
  return without_secrets(fmt::format("the ODBC driver {} does not exist", file));
}

}  // namespace covey::store::odbc
