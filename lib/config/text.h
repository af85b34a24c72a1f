#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Helpers for reading text that people typed or saved.
namespace covey::config {

/// The most that one stack, or one value, may hold.
inline constexpr std::size_t max_stack_bytes = std::size_t{1} << 20;
inline constexpr std::size_t max_properties_bytes = std::size_t{8} << 20;

bool is_space(char c);
std::string_view trim(std::string_view text);
/// Takes the next line off `text`, without the blanks around it.
std::string_view take_line(std::string_view& text);
/// Text that was copied from a web page has no-break spaces, which nobody can tell from ordinary
/// ones.
std::string with_plain_spaces(std::string_view text);
std::string without_spaces(std::string_view text);
std::string lower(std::string_view text);
/// The trimmed pieces between any of `separators`, without the empty ones.
std::vector<std::string> split(std::string_view text, std::string_view separators);
std::string join(const std::vector<std::string>& pieces, std::string_view separator = ", ");
/// `*` in the pattern stands for any text.
bool matches(const char* pattern, const std::string& text);
/// The offset of a `#` remark after a blank or tab, at `from` or later; `npos` if there is none.
std::size_t find_remark(std::string_view text, std::size_t from = 0);
/// One short line, for quoting a user's text in a message.
std::string excerpt(std::string_view text);

/// Returns the candidate of which `word` is most likely a misspelling, or an empty string.
std::string closest(std::string_view word, const std::vector<std::string>& candidates);

/// Converts to UTF-8. Returns nothing if a surrogate lacks its partner.
std::optional<std::string> from_utf16(std::u16string_view units);

/// UTF-8 with `\n` line ends, from UTF-8, UTF-16 with a byte-order mark, or else Latin-1.
/// Throws `ConfigError`, naming `source`, for bytes that are not text.
std::string decode_text(std::string_view bytes, std::string_view source);
/// Reads and decodes. Throws `ConfigError` if the file cannot be read or is over the limit.
std::string read_text_file(const std::filesystem::path& path, std::size_t limit);

/// Turns offsets in a text into `source:line:column`.
class Positions {
 public:
  Positions(std::string_view text, std::string source);
  std::string at(std::size_t offset) const;

 private:
  std::string source_;
  std::vector<std::size_t> line_starts_{0};
};

}  // namespace covey::config
