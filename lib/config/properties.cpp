#include "config/properties.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "config/text.h"
#include "config/written_stack.h"

namespace covey::config {
namespace {

constexpr std::size_t max_keys_per_file = 100'000;

bool is_continued(std::string_view line) {
  return (line.size() - (line.find_last_not_of('\\') + 1)) % 2 == 1;
}

/// The unit of a `\uXXXX` at the start of `text`; 0 if there is none.
char16_t unicode_escape(std::string_view text) {
  if (!text.starts_with("\\u") || text.size() < 6) return 0;
  std::uint16_t unit = 0;
  const char* const end = text.data() + 6;
  return std::from_chars(text.data() + 2, end, unit, 16).ptr == end ? unit : 0;
}

std::string unescape(std::string_view text, const Property& property) {
  std::string plain;
  while (!text.empty()) {
    std::size_t taken = 1;
    if (text[0] != '\\' || text.size() == 1) {
      plain += text[0];
    } else if (text[1] != 'u') {
      const std::size_t control = std::string_view("tnrf").find(text[1]);
      plain += control == std::string_view::npos ? text[1] : "\t\n\r\f"[control];
      taken = 2;
    } else if (const char16_t unit = unicode_escape(text)) {
      // A character beyond U+FFFF is written as two escapes. Half of such a pair becomes U+FFFD.
      const auto single = from_utf16({&unit, 1});
      const auto pair =
          single ? std::nullopt : from_utf16(std::u16string{unit, unicode_escape(text.substr(6))});
      plain += single.value_or(pair.value_or("\uFFFD"));
      taken = pair ? 12 : 6;
    } else {
      fail_at(property.where(), R"(\u needs four hex digits, not 0000; write \\ for a backslash)");
    }
    text.remove_prefix(taken);
  }
  return plain;
}

Property parse_entry(std::string_view entry, const std::string& file, int line) {
  std::size_t end = 0;
  while (end < entry.size() && entry[end] != '=' && entry[end] != ':' && !is_space(entry[end])) {
    end += entry[end] == '\\' ? 2 : 1;
  }
  end = std::min(end, entry.size());
  std::string_view value = entry.substr(end);
  const auto skip_blanks = [&] {
    while (!value.empty() && is_space(value[0])) value.remove_prefix(1);
  };
  skip_blanks();
  if (value.starts_with('=') || value.starts_with(':')) value.remove_prefix(1);
  skip_blanks();
  Property property{.file = file, .line = line};
  property.key = unescape(entry.substr(0, end), property);
  property.value = unescape(value, property);
  return property;
}

}  // namespace

std::string Property::where() const {
  if (file.empty()) return "-D";
  return line == 0 ? file : fmt::format("{}:{}", file, line);
}

ParsedFile parse_file(std::string_view text, const std::string& file,
                      const std::vector<bool>& left_out) {
  const std::string plain = with_plain_spaces(text);
  text = plain;
  int line = 0;
  const auto next_line = [&] {
    while (!text.empty()) {
      const std::string_view part = take_line(text);
      ++line;
      if (std::cmp_greater_equal(line, left_out.size()) || !left_out[line]) return part;
    }
    return std::string_view();
  };
  ParsedFile parsed;
  while (!text.empty()) {
    if (parsed.properties.size() + parsed.directives.size() > max_keys_per_file) break;
    std::string_view part = next_line();
    if (part.starts_with("#!") || part.starts_with("#:")) {
      parsed.directives.push_back({.key = std::string(part), .file = file, .line = line});
    }
    if (part.empty() || part[0] == '#' || part[0] == '!') continue;
    const int first = line;
    std::string entry;
    for (; is_continued(part); part = next_line()) entry += part.substr(0, part.size() - 1);
    entry += part;
    if (!entry.empty()) parsed.properties.push_back(parse_entry(entry, file, first));
  }
  if (parsed.properties.size() + parsed.directives.size() > max_keys_per_file) {
    fail_at(file, fmt::format("holds over {} keys", max_keys_per_file));
  }
  return parsed;
}

std::vector<Property> parse_properties(std::string_view text, const std::string& file) {
  return parse_file(text, file).properties;
}

}  // namespace covey::config
