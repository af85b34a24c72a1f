#include "runtime/environment.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "config/settings.h"

namespace covey::runtime {
namespace {

/// These variables always count as secrets, since Covey or libpq reads them without being told to.
constexpr std::array<std::string_view, 7> standing_secrets{"COVEY_TOKEN",
                                                           "COVEY_TOKEN_FILE",
                                                           "COVEY_TLS_KEYSTORE_PASSWORD",
                                                           "COVEY_TLS_TRUSTSTORE_PASSWORD",
                                                           "PGPASSWORD",
                                                           "PGPASSFILE",
                                                           "PGSSLPASSWORD"};
/// Programs rely on these variables, so they are passed on even if a secret setting uses one.
constexpr std::array<std::string_view, 10> standing_needs{
    "HOME",   "HOSTNAME", "LANG", "LD_LIBRARY_PATH", "LOGNAME", "PATH", "PWD",
    "TMPDIR", "TZ",       "USER"};
constexpr std::array<std::string_view, 10> set_for_each_run{
    "COVEY_AGENT",    "COVEY_ATTEMPT", "COVEY_ERROR", "COVEY_INSTANCE", "COVEY_KEY",
    "COVEY_LAST_KEY", "COVEY_LIMIT",   "COVEY_NODE",  "COVEY_PROCESS",  "COVEY_STEP"};

bool is_variable_name(std::string_view name) {
  constexpr std::string_view characters =
      "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_";
  return !name.empty() && name.front() > '9' && name.find_first_not_of(characters) == name.npos;
}

}  // namespace

CommandEnvironment read_environment(config::Settings& keys, const std::string& prefix,
                                    std::shared_ptr<const SecretVariables> secrets) {
  CommandEnvironment environment{std::move(secrets)};
  const std::string start = prefix + "env.";
  for (const std::string& key : keys.keys(start)) {
    const std::string name = key.substr(start.size());
    const std::string& value = environment.given[name] = keys.text(key);
    keys.conceal(key);
    if (!is_variable_name(name)) {
      keys.reject(key, "a variable's name is made of letters, digits and _, with no digit first");
    } else if (std::ranges::count(set_for_each_run, name) > 0) {
      keys.reject(key, "Covey itself sets this variable");
    } else if (value.find('\0') != std::string::npos) {
      keys.reject(key, "a variable cannot hold a NUL byte");
    }
  }
  return environment;
}

std::vector<std::string> CommandEnvironment::entries(const Variables& of_run) const {
  Variables added = of_run;
  added.insert(given.begin(), given.end());
  std::vector<std::string> result;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string name(text.substr(0, text.find('=')));
    const bool secret =
        std::ranges::count(standing_secrets, name) > 0 ||
        (secrets && secrets->contains(name) && std::ranges::count(standing_needs, name) == 0);
    if (!secret && !added.contains(name)) result.emplace_back(text);
  }
  for (const auto& [name, value] : added) result.emplace_back(name).append("=").append(value);
  return result;
}

}  // namespace covey::runtime
