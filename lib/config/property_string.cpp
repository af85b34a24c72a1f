#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "config/text.h"
#include "config/values.h"
#include "config/written_stack.h"

namespace covey::config {
namespace {

bool is_name_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '.' || c == '$';
}

/// In Java source a stack is written as `"one" + "two";`. Each `" + "` is turned into line breaks,
/// which are dropped from values.
void blank_java_joints(std::string& text) {
  constexpr const char* blanks = " \t\r\n";
  if (!trim(text).starts_with('"')) return;
  if (trim(text).ends_with("\";")) text[text.rfind(';')] = ' ';
  for (std::size_t plus = 0; (plus = text.find('+', plus)) != std::string::npos; ++plus) {
    const std::size_t close = text.find_last_not_of(blanks, plus - 1);
    const std::size_t open = text.find_first_not_of(blanks, plus + 1);
    if (close == std::string::npos || open == std::string::npos) continue;
    if (text[close] != '"' || text[open] != '"') continue;
    text.replace(close, open + 1 - close, open + 1 - close, '\r');
  }
}

/// Replaces with blanks whatever was pasted along with a stack: comment lines, continuation marks,
/// the escapes of a properties file, no-break spaces and outer quotes. Every offset stays the same,
/// so errors can name the right column.
std::string blank_pasted_marks(std::string_view original) {
  std::string text(original);
  bool line_start = true;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (line_start && text[at] == '#') {
      for (; at < text.size() && text[at] != '\n'; ++at) text[at] = ' ';
      continue;
    }
    if (text.compare(at, 2, "\xc2\xa0") == 0) text[at] = text[at + 1] = ' ';
    if (text[at] == '\\') {
      const std::size_t next = text.find_first_not_of(" \t", at + 1);
      // A line break stands in for the backslash, since values drop those.
      if (next == std::string::npos || text[next] == '\n' || text[at + 1] == ':' ||
          text[at + 1] == '=') {
        text[at] = '\r';
      }
    }
    line_start = text[at] == '\n' || (line_start && is_space(text[at]));
  }
  blank_java_joints(text);
  const std::string_view body = trim(text);
  if (body.size() > 1 && body.front() == body.back() && (body[0] == '"' || body[0] == '\'')) {
    const std::size_t first = body.data() - text.data();
    text[first] = text[first + body.size() - 1] = ' ';
  }
  return text;
}

/// Joins a value that was wrapped. Other spaces stay, so that a path may hold them.
std::string unwrap(std::string_view value) {
  return join(split(value, "\r\n"), "");
}

/// The name in the first `,name=`, `:name=` or ` name=` of a value, where a semicolon was meant.
std::string_view swallowed_attribute(std::string_view value) {
  for (std::size_t at = 0; (at = value.find('=', at)) != std::string_view::npos; ++at) {
    const std::string_view before = trim(value.substr(0, at));
    std::size_t start = before.size();
    while (start > 0 && is_name_character(before[start - 1])) --start;
    if (start > 0 && start < before.size() &&
        (before[start - 1] == ',' || before[start - 1] == ':' || is_space(before[start - 1]))) {
      return before.substr(start);
    }
  }
  return {};
}

bool holds_free_text(const std::string& name) {
  return names_a_secret(name) || name.ends_with("_sql") || name.ends_with("_url") ||
         name.ends_with("_props") || name.ends_with("_sp") || name == "config";
}

class PropertyStringParser {
 public:
  PropertyStringParser(std::string_view text, const std::string& source, const Variables& variables)
      : text_(blank_pasted_marks(text)), positions_(text, source), variables_(variables) {}

  std::vector<WrittenLayer> parse() {
    std::vector<WrittenLayer> layers;
    while (skip(":")) {
      const std::size_t start = at_;
      WrittenLayer& layer = add_layer(layers, read_layer_name(), positions_.at(start));
      if (peek() == '(') read_attributes(layer);
      if (skip("") && peek() != ':') reject_sequel(layer);
    }
    return layers;
  }

 private:
  char peek() const { return text_[at_]; }

  /// Passes spaces and any of `marks`. False at the end of the text.
  bool skip(std::string_view marks) {
    while (is_space(peek()) || marks.find(peek()) != std::string_view::npos) ++at_;
    return at_ < text_.size();
  }

  std::string_view read_name() {
    const std::size_t start = at_;
    while (is_name_character(peek()) || is_space(peek()) || peek() == '-') ++at_;
    return trim(std::string_view(text_).substr(start, at_ - start));
  }

  /// Keeps inner spaces, as only the resolver can tell a wrapped name from a missing colon.
  std::string read_layer_name() {
    const std::string_view name = read_name();
    if (name.empty()) fail(at_, fmt::format("expected a protocol's name, not '{}'", shown()));
    return join(split(name, " \t\r\n"), " ");
  }

  [[noreturn]] void reject_sequel(const WrittenLayer& layer) {
    const std::size_t start = at_;
    const std::string name = excerpt(layer.name);
    if (peek() == '=') {
      fail(start, fmt::format("a stack has no '=' outside parentheses; remove '{}='", name));
    }
    if (const std::string_view next = read_name(); !next.empty()) {
      fail(start, fmt::format("a ':' is missing between {} and {}", name, excerpt(next)));
    }
    fail(start, fmt::format("expected ':' after {}, not '{}'", name, shown()));
  }

  void read_attributes(WrittenLayer& layer) {
    const std::size_t open = at_++;
    while (skip(";") && peek() != ')') {
      const std::size_t start = at_;
      std::string name = without_spaces(read_name());
      if (name.empty() || peek() != '=') {
        if (at_ == text_.size()) break;
        fail(start, fmt::format("expected name=value in {}", excerpt(layer.name)));
      }
      ++at_;
      std::string value = read_value(name);
      if (at_ == text_.size()) break;
      add_attribute(layer, {std::move(name), std::move(value), positions_.at(start)}, variables_);
    }
    if (peek() != ')') fail(open, fmt::format("the '(' of {} is not closed", excerpt(layer.name)));
    ++at_;
  }

  std::string read_value(const std::string& name) {
    skip("");
    const std::size_t start = at_;
    if (peek() == '"') return read_quoted(name);
    for (std::size_t depth = 0; at_ < text_.size(); ++at_) {
      if (depth == 0 && (peek() == ';' || peek() == ')')) break;
      if (peek() == '(') ++depth;
      if (peek() == ')') --depth;
      if (text_.compare(at_, 2, "${") != 0) continue;
      const std::size_t end = variable_end(text_, at_);
      if (end == std::string::npos) fail(at_, "a variable lacks its closing '}'");
      at_ = end - 1;
    }
    const std::string_view value = std::string_view(text_).substr(start, at_ - start);
    if (at_ < text_.size() && !holds_free_text(name)) reject_swallowed(name, value, start);
    return unwrap(value);
  }

  void reject_swallowed(const std::string& name, std::string_view value, std::size_t start) const {
    const std::string_view next = swallowed_attribute(value);
    if (next.empty()) return;
    fail(start + (next.data() - value.data()),
         fmt::format("attributes are separated by ';', but there is none between {} and {}",
                     excerpt(name), excerpt(next)));
  }

  std::string read_quoted(const std::string& name) {
    const std::size_t open = at_;
    const std::size_t close = text_.find('"', open + 1);
    if (close == std::string::npos) fail(open, "the quote is not closed");
    at_ = close + 1;
    if (skip("") && peek() != ';' && peek() != ')') {
      fail(at_, fmt::format("expected ';' or ')' after the value of {}", excerpt(name)));
    }
    return text_.substr(open + 1, close - open - 1);
  }

  /// Returns the character at the present position, with all of its UTF-8 bytes.
  std::string shown() const {
    std::size_t length = 1;
    while ((text_[at_ + length] & 0xc0) == 0x80) ++length;
    return excerpt(text_.substr(at_, length));
  }

  [[noreturn]] void fail(std::size_t offset, std::string_view cause) const {
    fail_at(positions_.at(offset), cause);
  }

  const std::string text_;
  const Positions positions_;
  const Variables& variables_;
  std::size_t at_ = 0;
};

}  // namespace

std::vector<WrittenLayer> parse_property_string(std::string_view text, const std::string& source,
                                                const Variables& variables) {
  return PropertyStringParser(text, source, variables).parse();
}

}  // namespace covey::config
