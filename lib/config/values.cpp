#include "config/values.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <span>

#include "config/text.h"
#include "covey/error.h"

namespace covey::config {
namespace {

struct Unit {
  std::string_view suffix;
  double factor;
};

// JGroups reads KiB as 1000 too, so a stack that says so means 1000.
constexpr Unit size_units[] = {{"", 1},      {"b", 1},    {"k", 1e3},  {"kb", 1e3},
                               {"kib", 1e3}, {"m", 1e6},  {"mb", 1e6}, {"mib", 1e6},
                               {"g", 1e9},   {"gb", 1e9}, {"gib", 1e9}};
// Before JGroups had time units, "10k" was a way to write ten seconds.
constexpr Unit time_units[] = {{"", 1},     {"ms", 1},     {"s", 1e3},    {"k", 1e3},
                               {"m", 60e3}, {"min", 60e3}, {"h", 3600e3}, {"d", 86400e3}};

[[noreturn]] void reject_value(const Attribute& row, std::string_view text, std::string_view why) {
  throw ConfigError(fmt::format("'{}' {}", row.secret ? std::string(mask) : excerpt(text), why));
}

std::string_view expected_number(AttributeType type) {
  if (type == AttributeType::size) return "is not a size, such as 60000, 60K or 1.5M";
  if (type == AttributeType::duration) return "is not a time, such as 1500, 1500ms, 1.5s or 2m";
  return type == AttributeType::integer ? "is not a whole number" : "is not a number";
}

double parse_number(const Attribute& row, std::string_view text) {
  const std::string compact = lower(trim(text));
  const char* const end = compact.data() + compact.size();
  double number = 0;
  const auto [rest, error] =
      std::from_chars(compact.data() + compact.starts_with('+'), end, number);
  const auto units = row.type == AttributeType::duration ? std::span<const Unit>(time_units)
                                                         : std::span<const Unit>(size_units);
  const auto unit = std::ranges::find(units, trim(std::string_view(rest, end)), &Unit::suffix);
  if (error != std::errc() || !std::isfinite(number) || unit == units.end()) {
    reject_value(row, text, expected_number(row.type));
  }
  number *= unit->factor;
  if (row.type != AttributeType::decimal) {
    // 1.001 times 1000 falls just short of 1001 in binary.
    const double whole = std::trunc(number + std::copysign(1e-6, number));
    if (row.type == AttributeType::integer && std::abs(number - whole) > 1e-5) {
      reject_value(row, text, expected_number(row.type));
    }
    number = whole;
  }
  const double most = std::min(row.max, 9e18);
  if (number < row.min || number > most) {
    const char* name = row.type == AttributeType::duration ? " ms" : "";
    reject_value(row, text, fmt::format("is not between {} and {}{}", row.min, most, name));
  }
  return number;
}

bool parse_boolean(const Attribute& row, std::string_view text) {
  const std::string word = lower(without_spaces(text));
  if (word != "true" && word != "false") reject_value(row, text, "is neither true nor false");
  return word == "true";
}

HostPort parse_host(const Attribute& row, std::string_view entry) {
  const std::size_t open = entry.find('[');
  HostPort result{std::string(entry.substr(0, open))};
  const bool plain = std::ranges::all_of(result.host, [](unsigned char c) {
    return std::isalnum(c) || std::string_view("._-:%").find(c) != std::string_view::npos;
  });
  if (!plain || result.host.empty() || std::ranges::count(result.host, ':') == 1) {
    reject_value(row, entry, "is not host[port]; IPv6 is written bare, as in ::1[7800]");
  }
  if (open == std::string_view::npos) return result;
  const char* const end = entry.data() + entry.size();
  const auto [rest, error] = std::from_chars(entry.data() + open + 1, end, result.port);
  if (error != std::errc() || std::string_view(rest, end) != "]") {
    reject_value(row, entry, "is not host[port] with a port up to 65535");
  }
  return result;
}

std::vector<HostPort> parse_hosts(const Attribute& row, std::string_view text) {
  constexpr std::size_t most = 4096;
  // A space separates two entries, but may also stand around or inside the brackets.
  std::string list;
  bool bracketed = false;
  for (const char c : text) {
    if (c == '[') list.erase(list.find_last_not_of(' ') + 1);
    bracketed = c == '[' || (bracketed && c != ']');
    if (!is_space(c) || !bracketed) list += is_space(c) ? ' ' : c;
  }
  const std::vector<std::string> entries = split(list, ", ");
  if (entries.size() > most) reject_value(row, text, fmt::format("has over {} hosts", most));
  std::vector<HostPort> hosts;
  for (const std::string& entry : entries) {
    HostPort host = parse_host(row, entry);
    if (std::ranges::find(hosts, host) == hosts.end()) hosts.push_back(std::move(host));
  }
  return hosts;
}

std::string parse_text(const Attribute& row, std::string_view text) {
  if (row.choices.empty()) return std::string(text);
  for (const std::string& choice : row.choices) {
    if (lower(choice) == lower(trim(text))) return choice;
  }
  reject_value(row, text, "is not one of " + join(row.choices));
}

/// Where the value that starts at `start`, after a name and `=`, ends.
std::size_t secret_end(std::string_view text, std::size_t start, bool in_query) {
  const bool quoted = text[start] == '"' || text[start] == '\'';
  if (quoted) return std::min(text.find(text[start], start + 1), text.size() - 1) + 1;
  const std::string_view ends = in_query ? "&;)\"" : ";)";
  std::size_t depth = 0;
  for (std::size_t at = start; at < text.size(); ++at) {
    if (depth == 0 && ends.find(text[at]) != std::string_view::npos) return at;
    if (text[at] == '(') ++depth;
    if (text[at] == ')') --depth;
  }
  return text.size();
}

/// What follows a URL's `://`, up to its path. A colon with no port after it begins a password,
/// in which people leave a slash unescaped.
std::string_view authority_of(std::string_view rest) {
  const std::string_view plain = rest.substr(0, rest.find_first_of("/ \""));
  const std::size_t colon = plain.rfind(':');
  const bool has_port = plain.find_last_not_of("0123456789") == colon && !plain.ends_with(':');
  const bool cut_short = colon != std::string_view::npos && !has_port &&
                         plain.find_first_of("@[") == std::string_view::npos;
  constexpr std::size_t longest = 1024;
  rest = rest.substr(0, longest);
  return cut_short ? rest.substr(0, rest.find_first_of(" \"")) : plain;
}

/// Masks from the first colon to the last `@` in each word that is not a URL with `://`, as in
/// `user:password@tcp(host)/db` and `jdbc:oracle:thin:user/password@host`.
std::string mask_bare_logins(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, std::min(text.find(' '), text.size() - 1) + 1);
    text.remove_prefix(word.size());
    const std::size_t colon = word.find(':'), sign = word.rfind('@');
    const bool login = sign != std::string_view::npos && colon < sign && word.find("://") > sign &&
                       word.find_first_of("(=") > colon;
    shown += login ? fmt::format("{}{}{}", word.substr(0, colon + 1), mask, word.substr(sign))
                   : std::string(word);
  }
  return shown;
}

}  // namespace

Attributes::Value parse_value(const Attribute& row, std::string_view text) {
  switch (row.type) {
    case AttributeType::boolean:
      return parse_boolean(row, text);
    case AttributeType::decimal:
      return parse_number(row, text);
    case AttributeType::text:
      return parse_text(row, text);
    case AttributeType::hosts:
      return parse_hosts(row, text);
    default:
      return static_cast<std::int64_t>(parse_number(row, text));
  }
}

/// A bare number would be milliseconds, where its writer may have meant seconds or minutes.
void require_unit(const std::string& text) {
  if (text.ends_with('M'))
    throw ConfigError("M could mean months; write m for minutes, or d for days");
  const std::string number = lower(without_spaces(text));
  if (number.find_first_not_of("+0123456789.k") != std::string::npos) return;
  if (number.find_first_not_of("0.") == std::string::npos) return;
  throw ConfigError(
      fmt::format("it needs a unit: write {0}ms, {0}s, {0}m for minutes, or {0}h", excerpt(text)));
}

Attributes::Value default_value(const Attribute& row) {
  const Attribute unbounded{.type = row.type, .min = -9e18, .max = 9e18};
  if (!row.default_value.empty() || row.type == AttributeType::text ||
      row.type == AttributeType::hosts) {
    return parse_value(unbounded, row.default_value);
  }
  return parse_value(unbounded, row.type == AttributeType::boolean ? "false" : "0");
}

std::string format_value(const Attributes::Value& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (const auto* whole = std::get_if<std::int64_t>(&value)) return std::to_string(*whole);
  if (const auto* decimal = std::get_if<double>(&value)) return fmt::format("{}", *decimal);
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  std::vector<std::string> entries;
  for (const HostPort& host : std::get<std::vector<HostPort>>(value)) {
    entries.push_back(host.port ? fmt::format("{}[{}]", host.host, host.port) : host.host);
  }
  return join(entries, ",");
}

bool names_a_secret(std::string_view name) {
  const std::string word = lower(name);
  for (const char* pattern : {"*passw*", "*passphrase*", "*secret", "*secret_*key", "*token",
                              "*auth_value", "*_pass", "*pwd", "*apikey", "*api_key", "*api-key",
                              "*access_key", "*private_key", "*credentials", "sig", "*signature"}) {
    if (matches(pattern, word)) return true;
  }
  return false;
}

std::string mask_passwords(std::string_view written) {
  const std::string without_logins = mask_bare_logins(written);
  const std::string_view text = without_logins;
  std::string shown;
  std::size_t word = 0;
  for (std::size_t at = 0; at < text.size();) {
    const char c = text[at++];
    shown += c;
    std::size_t end = at;
    if (c == '=' && names_a_secret(trim(text.substr(word, at - 1 - word)))) {
      while (at < text.size() && is_space(text[at])) ++at;
      const bool in_query = word > 0 && (text[word - 1] == '?' || text[word - 1] == '&');
      end = at < text.size() ? secret_end(text, at, in_query) : at;
    } else if (shown.ends_with("://")) {
      const std::string_view authority = authority_of(text.substr(at));
      const std::size_t colon = authority.find(':'), sign = authority.rfind('@');
      if (sign != std::string_view::npos && colon < sign) {
        shown += authority.substr(0, colon + 1);
        end = at + sign;
      } else if (sign != std::string_view::npos &&
                 (shown.ends_with("http://") || shown.ends_with("https://"))) {
        end = at + sign;  // There, a lone name is a token.
      }
    }
    if (end > at) shown += mask;
    if (end > at || std::string_view("=;(?&<\"").find(c) != std::string_view::npos) word = end;
    at = end;
  }
  return shown;
}

}  // namespace covey::config
