#include "store/sql/url.h"

#include <fmt/core.h>
#include <libpq-fe.h>

#include <charconv>
#include <filesystem>
#include <ranges>
#include <set>

#include "store/odbc/connection_string.h"
#include "store/store.h"

namespace covey::store {

std::string redact(const std::string& url) {
  if (odbc::is_odbc_url(url)) return "odbc:***";
  std::string text = url;
  // A password may hold an unescaped '&' or '@', so everything that could be part of it is masked.
  if (const auto key = text.find("password="); key != std::string::npos) {
    text.replace(key, std::string::npos, "password=***");
  }
  const auto scheme = text.find("://");
  const auto colon = text.find(':', scheme == std::string::npos ? 0 : scheme + 3);
  const auto at = text.rfind('@');
  if (at != std::string::npos && colon < at && !text.starts_with("sqlite:")) {
    text.replace(colon + 1, at - colon - 1, "***");
  }
  return text;
}

void check_url(const std::string& url) {
  if (odbc::is_odbc_url(url)) {
    throw ConfigError(
        "ODBC is for an agent's database; a store is sqlite:FILE or postgresql://HOST/DATABASE");
  }
  if (url != "memory") sql::dialect_of(url);
}

namespace sql {
namespace {

/// libpq would take part of such a password for the host or database, and quote it in errors.
bool has_stray_at_sign(std::string_view url) {
  url.remove_prefix(url.find("://") + 3);
  const auto at = url.rfind('@');
  if (at == std::string_view::npos) return false;
  const auto before = url.substr(0, at);
  const bool in_query = before.find('=', before.find('?')) != std::string_view::npos;
  return !in_query && before.find_first_of("@/") != std::string_view::npos;
}

/// Returns the name of a common option whose value libpq would refuse only when it connects.
std::string wrong_option(const PQconninfoOption* option) {
  static const std::set<std::string_view> ssl_modes{"disable", "allow",     "prefer",
                                                    "require", "verify-ca", "verify-full"};
  for (; option->keyword != nullptr; ++option) {
    const std::string_view name = option->keyword;
    if (option->val == nullptr) continue;
    if (name == "sslmode" && !ssl_modes.contains(option->val)) return "sslmode";
    if (name != "port") continue;
    for (const auto item : std::views::split(std::string_view(option->val), ',')) {
      const std::string_view text(item.begin(), item.end());
      std::uint16_t port = 0;
      const char* end = std::from_chars(text.data(), text.data() + text.size(), port).ptr;
      if (!text.empty() && (port == 0 || end != text.data() + text.size())) return "port";
    }
  }
  return {};
}

void check_postgres_url(const std::string& url) {
  // libpq's own message is not used, since it may quote the password.
  PQconninfoOption* parsed = PQconninfoParse(url.c_str(), nullptr);
  const bool valid = parsed != nullptr && !has_stray_at_sign(url);
  const std::string wrong = valid ? wrong_option(parsed) : "";
  PQconninfoFree(parsed);
  if (!wrong.empty()) throw ConfigError(fmt::format("PostgreSQL has no such {}", wrong));
  if (valid) return;
  throw ConfigError(fmt::format(
      "'{}' is not a valid PostgreSQL URL; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
      "with %40 for '@', %2F for '/' and %25 for '%' inside a part",
      redact(url)));
}

void check_sqlite_url(const std::string& url) {
  if (url == "sqlite:" || url == "sqlite://" || url == "sqlite::memory:") {
    throw ConfigError(fmt::format("'{}' names no file; write sqlite:FILE", url));
  }
  // Taken as part of the name, these would quietly start a new, empty store.
  for (const char* mark : {" #", "\t#", "?"}) {
    if (url.find(mark) == std::string::npos) continue;
    throw ConfigError(fmt::format("'{}' may have no remark or options; write sqlite:FILE", url));
  }
}

}  // namespace

Dialect dialect_of(const std::string& url) {
  if (url.starts_with("postgresql://") || url.starts_with("postgres://")) {
    check_postgres_url(url);
    return Dialect::postgres;
  }
  if (url.starts_with("sqlite:")) {
    check_sqlite_url(url);
    return Dialect::sqlite;
  }
  if (odbc::is_odbc_url(url)) {
    const odbc::ConnectionString checked(url);
    return Dialect::odbc;
  }
  // Such a URL may have its password anywhere, so only its scheme is quoted.
  const std::size_t end = url.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+");
  const bool has_scheme = end != std::string::npos && url[end] == ':';
  throw ConfigError(
      fmt::format("{} names no kind of database; write sqlite:FILE or postgresql://HOST/DATABASE, "
                  "or for an agent odbc:CONNECTION",
                  has_scheme ? fmt::format("'{}:***'", url.substr(0, end)) : "this"));
}

std::string sqlite_path(const std::string& url) {
  const auto path = url.substr(url.starts_with("sqlite://") ? 9 : 7);
  std::error_code unreadable;
  auto absolute = std::filesystem::absolute(path);
  // SQLite also follows a link whose target does not exist yet.
  for (int links = 0; links < 40 && std::filesystem::is_symlink(absolute, unreadable); ++links) {
    absolute = absolute.parent_path() / std::filesystem::read_symlink(absolute, unreadable);
  }
  const auto canonical = std::filesystem::weakly_canonical(absolute, unreadable);
  return unreadable ? absolute : canonical;
}

std::string location_of(const std::string& url) {
  if (odbc::is_odbc_url(url)) return odbc::ConnectionString(url).location();
  return dialect_of(url) == Dialect::sqlite ? sqlite_path(url) : redact(url);
}

}  // namespace sql
}  // namespace covey::store
