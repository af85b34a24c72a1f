#include "config/properties.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <tuple>

#include "config/text.h"
#include "config/written_stack.h"

namespace covey::config {
namespace {

constexpr std::size_t max_keys_per_file = 100'000;
constexpr std::size_t max_files_per_folder = 4096;

/// Takes the next line off `text`, without the blanks around it.
std::string_view take_line(std::string_view& text) {
  const std::size_t end = std::min(text.find('\n'), text.size());
  const std::string_view line = text.substr(0, end);
  text.remove_prefix(std::min(end + 1, text.size()));
  return trim(line);
}

/// Text that was copied from a web page has no-break spaces, which nobody can tell from ordinary
/// ones.
std::string with_plain_spaces(std::string_view text) {
  std::string plain;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool no_break = text.substr(at).starts_with("\xc2\xa0");
    plain += no_break ? ' ' : text[at];
    if (no_break) ++at;
  }
  return plain;
}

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

std::vector<Property> read_properties_file(const std::filesystem::path& file) {
  return parse_properties(read_text_file(file, max_properties_bytes), file.string());
}

/// Leaves a `&NAME;` that the sandbox lacks, so that whoever reads the key can name it.
std::string fill_template(std::string_view value, const Variables& sandbox) {
  std::string filled;
  for (std::size_t end; (end = value.find(';')) != std::string_view::npos;) {
    const std::size_t sign = value.rfind('&', end);
    const auto found = sign == std::string_view::npos
                           ? sandbox.end()
                           : sandbox.find(std::string(value.substr(sign + 1, end - sign - 1)));
    const bool known = found != sandbox.end() && filled.size() < max_stack_bytes;
    filled += value.substr(0, known ? sign : end + 1);
    if (known) filled += found->second;
    value.remove_prefix(end + 1);
  }
  return filled.append(value);
}

Variables read_sandbox(const std::filesystem::path& folder) {
  Variables sandbox;
  std::error_code error;
  if (!is_regular_file(folder / "sandbox.cfg", error)) return sandbox;
  for (const Property& property : read_properties_file(folder / "sandbox.cfg")) {
    sandbox[property.key] = property.value;
  }
  return sandbox;
}

std::vector<std::filesystem::path> files_in_order(const std::filesystem::path& folder) {
  std::map<std::tuple<bool, std::string, bool>, std::filesystem::path> ordered;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    std::string name = entry.path().filename().string();
    const bool generated = !name.ends_with(".in");
    if (!generated) name.resize(name.size() - 3);
    const bool wanted = matches("*.properties", name) || matches("*.properties_*_ext", name);
    std::error_code unreadable;
    if (!wanted || name.starts_with('.') || entry.is_directory(unreadable)) continue;
    ordered[{name == "customer_overrides.properties", name, generated}] = entry.path();
    if (ordered.size() > max_files_per_folder) {
      fail_at(folder.string(), fmt::format("holds over {} files", max_files_per_folder));
    }
  }
  if (error) fail_at(folder.string(), error.message());
  if (ordered.empty()) fail_at(folder.string(), "holds no .properties file");
  std::vector<std::filesystem::path> files;
  files.reserve(ordered.size());
  for (const auto& [order, file] : ordered) files.push_back(file);
  return files;
}

}  // namespace

std::string Property::where() const {
  return file.empty() ? "-D" : fmt::format("{}:{}", file, line);
}

std::vector<Property> parse_properties(std::string_view text, const std::string& file) {
  const std::string plain = with_plain_spaces(text);
  text = plain;
  std::vector<Property> properties;
  for (int line = 1; !text.empty(); ++line) {
    std::string_view part = take_line(text);
    if (part.empty() || part[0] == '#' || part[0] == '!') continue;
    const int first = line;
    std::string entry;
    for (; is_continued(part); part = take_line(text), ++line) {
      entry += part.substr(0, part.size() - 1);
    }
    entry += part;
    if (entry.empty()) continue;
    if (properties.size() == max_keys_per_file) {
      fail_at(file, fmt::format("holds over {} keys", max_keys_per_file));
    }
    properties.push_back(parse_entry(entry, file, first));
  }
  return properties;
}

std::vector<Property> read_properties(const std::filesystem::path& path) {
  std::error_code error;
  const bool folder = is_directory(path, error);
  std::vector<Property> properties;
  for (const auto& file : folder ? files_in_order(path) : std::vector{path}) {
    const bool is_template = file.extension() == ".in";
    const Variables sandbox = is_template ? read_sandbox(file.parent_path()) : Variables();
    for (Property& property : read_properties_file(file)) {
      if (is_template) property.value = fill_template(property.value, sandbox);
      properties.push_back(std::move(property));
    }
  }
  return properties;
}

}  // namespace covey::config
