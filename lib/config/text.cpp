#include "config/text.h"

#include <endian.h>
#include <fmt/core.h>
#include <fnmatch.h>
#include <utf8.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <iterator>
#include <system_error>

#include "covey/error.h"

namespace covey::config {
namespace {

/// Counts the insertions, deletions, replacements and swaps of neighbours that turn one word into
/// the other.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> older(b.size() + 1), old(b.size() + 1), row(b.size() + 1);
  for (std::size_t j = 0; j <= b.size(); ++j) row[j] = j;
  for (std::size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

/// Reads each byte that is not part of a UTF-8 character as Latin-1. That covers a file in either
/// encoding, and one that was edited in both.
std::string from_utf8_or_latin1(std::string_view bytes) {
  std::string text;
  for (std::size_t at = 0; (at = utf8::find_invalid(bytes)) != std::string_view::npos;) {
    text += bytes.substr(0, at);
    utf8::append(static_cast<unsigned char>(bytes[at]), std::back_inserter(text));
    bytes.remove_prefix(at + 1);
  }
  return text += bytes;
}

std::string decode_utf16(std::string_view bytes, bool big_endian, std::string_view source) {
  std::u16string units(bytes.size() / 2, 0);
  std::memcpy(units.data(), bytes.data(), 2 * units.size());
  for (char16_t& unit : units) unit = big_endian ? be16toh(unit) : le16toh(unit);
  std::optional<std::string> text = from_utf16(units);
  if (!text || bytes.size() % 2 != 0) {
    throw ConfigError(fmt::format("{}: is damaged UTF-16; save it as UTF-8 text", source));
  }
  return std::move(*text);
}

}  // namespace

bool is_space(char c) {
  return c == ' ' || (c >= '\t' && c <= '\r');
}

std::string_view trim(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::string_view take_line(std::string_view& text) {
  const std::size_t end = std::min(text.find('\n'), text.size());
  const std::string_view line = text.substr(0, end);
  text.remove_prefix(std::min(end + 1, text.size()));
  return trim(line);
}

std::string with_plain_spaces(std::string_view text) {
  std::string plain;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool no_break = text.substr(at).starts_with("\xc2\xa0");
    plain += no_break ? ' ' : text[at];
    if (no_break) ++at;
  }
  return plain;
}

std::string without_spaces(std::string_view text) {
  std::string result(text);
  std::erase_if(result, is_space);
  return result;
}

std::string lower(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return result;
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> pieces;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find_first_of(separators, start), text.size());
    const std::string_view piece = trim(text.substr(start, end - start));
    if (!piece.empty()) pieces.emplace_back(piece);
    start = end + 1;
  }
  return pieces;
}

std::string join(const std::vector<std::string>& pieces, std::string_view separator) {
  std::string text;
  for (const std::string& piece : pieces) {
    if (&piece != pieces.data()) text += separator;
    text += piece;
  }
  return text;
}

bool matches(const char* pattern, const std::string& text) {
  return fnmatch(pattern, text.c_str(), 0) == 0;
}

std::size_t find_remark(std::string_view text, std::size_t from) {
  return std::min(text.find(" #", from), text.find("\t#", from));
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t most = 80;
  std::string line = from_utf8_or_latin1(text.substr(0, most));
  for (char& c : line) {
    if (static_cast<unsigned char>(c) < ' ') c = ' ';
  }
  return text.size() > most ? line + "..." : line;
}

std::string closest(std::string_view word, const std::vector<std::string>& candidates) {
  const std::string wanted = lower(word);
  std::string best;
  std::size_t bound = word.size() < 3 ? 1 : word.size() < 8 ? 2 : 3;
  for (const std::string& candidate : candidates) {
    if (candidate.size() + bound <= word.size() || word.size() + bound <= candidate.size())
      continue;
    const std::size_t distance = edit_distance(wanted, lower(candidate));
    if (distance < bound) {
      best = candidate;
      bound = distance;
    }
  }
  return best;
}

std::optional<std::string> from_utf16(std::u16string_view units) {
  try {
    return utf8::utf16to8(units);
  } catch (const utf8::exception&) {
    return std::nullopt;
  }
}

std::string decode_text(std::string_view bytes, std::string_view source) {
  const bool big_endian = bytes.starts_with("\xfe\xff");
  const std::string decoded = big_endian || bytes.starts_with("\xff\xfe")
                                  ? decode_utf16(bytes, big_endian, source)
                                  : from_utf8_or_latin1(bytes);
  std::string text;
  for (std::string_view rest = decoded; !rest.empty(); rest.remove_prefix(1)) {
    if (rest[0] == '\0') {
      throw ConfigError(fmt::format("{}: holds a zero byte; save it as UTF-8 text", source));
    }
    // Files that were joined have byte-order marks in the middle too.
    if (rest.starts_with("\xef\xbb\xbf")) {
      rest.remove_prefix(2);
    } else if (!rest.starts_with("\r\n")) {
      text += rest[0] == '\r' ? '\n' : rest[0];
    }
  }
  return text;
}

std::string read_text_file(const std::filesystem::path& path, std::size_t limit) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  char block[16384];
  while (file && bytes.size() <= limit) {
    file.read(block, sizeof block);
    bytes.append(block, static_cast<std::size_t>(file.gcount()));
  }
  if (bytes.size() > limit) {
    throw ConfigError(fmt::format("{}: larger than the limit of {} bytes", path.string(), limit));
  }
  if (!file.eof()) {
    const std::string cause = std::generic_category().message(errno);
    throw ConfigError(fmt::format("cannot read {}: {}", path.string(), cause));
  }
  return decode_text(bytes, path.string());
}

Positions::Positions(std::string_view text, std::string source) : source_(std::move(source)) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\n') line_starts_.push_back(at + 1);
  }
}

std::string Positions::at(std::size_t offset) const {
  const auto next = std::upper_bound(line_starts_.begin(), line_starts_.end(), offset);
  return fmt::format("{}:{}:{}", source_, next - line_starts_.begin(), offset - next[-1] + 1);
}

}  // namespace covey::config
