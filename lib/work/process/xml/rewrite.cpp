#include "process/xml/rewrite.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <utility>
#include <vector>

#include "config/text.h"
#include "covey/error.h"
#include "process/xml/functions.h"

namespace covey::process::xml {
namespace {

constexpr std::size_t longest_expression = std::size_t{256} << 10;
constexpr std::size_t deepest_brackets = 100;

bool starts_name(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return std::isalpha(byte) != 0 || c == '_' || byte >= 0x80;
}

bool continues_name(char c) {
  return starts_name(c) || std::isdigit(static_cast<unsigned char>(c)) != 0 || c == '-' || c == '.';
}

bool is_node_type(std::string_view name) {
  return name == "text" || name == "node" || name == "comment" || name == "processing-instruction";
}

class Rewriter {
 public:
  explicit Rewriter(std::string_view expression) : whole_(config::trim(expression)) {}

  Rewritten run() && {
    while (!rest_.empty()) next();
    if (!open_.empty()) throw ConfigError("a bracket is never closed");
    return std::move(result_);
  }

 private:
  struct Bracket {
    const Function* function = nullptr;
    std::size_t written_at = 0;          ///< Where its arguments begin in the result.
    std::vector<std::string> arguments;  ///< As they were typed.
    std::size_t argument_at = 0;
  };

  std::size_t offset() const { return whole_.size() - rest_.size(); }
  std::string_view take(std::size_t count) {
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }
  void copy(std::size_t count) { result_.text += take(count); }

  static std::size_t name_length(std::string_view text) {
    std::size_t length = std::ranges::find_if_not(text, continues_name) - text.begin();
    if (length + 1 < text.size() && text[length] == ':' && starts_name(text[length + 1]))
      length =
          std::find_if_not(text.begin() + length + 1, text.end(), continues_name) - text.begin();
    return length;
  }

  void next() {
    const char c = rest_.front();
    if (config::is_space(c)) return copy(1);
    if (starts_name(c)) return name();
    if (c == '\'' || c == '"') return literal();
    if (c == '$') throw ConfigError("XPath variables do not exist here");
    if (c == '/') return slash();
    if (c == '(' || c == '[') return open(nullptr);
    if (c == ')' || c == ']') return close();
    if (c == ',') return comma();
    const bool is_digit = std::isdigit(static_cast<unsigned char>(c)) != 0;
    after_operand_ = c == '*' ? !after_operand_ : c == '.' || is_digit;
    copy(1);
  }

  void literal() {
    const std::size_t end = rest_.find(rest_.front(), 1);
    if (end == rest_.npos) throw ConfigError("a quote is never closed");
    const Function* const inside = open_.empty() ? nullptr : open_.back().function;
    const bool is_marked = open_.empty() || (inside != nullptr && inside->run != nullptr);
    result_.text +=
        is_marked ? fmt::format(" covey-literal({})", take(end + 1)) : std::string(take(end + 1));
    after_operand_ = true;
  }

  void slash() {
    constexpr std::string_view root = "/ProcessData";
    if (!after_operand_ && rest_.starts_with(root) &&
        name_length(rest_.substr(1)) == root.size() - 1) {
      take(root.size());
      result_.text += " covey-process-data()";
      after_operand_ = true;
      return;
    }
    copy(rest_.starts_with("//") ? 2 : 1);
    after_operand_ = false;
  }

  void name() {
    const std::string word(take(name_length(rest_)));
    const std::string_view after = config::trim(rest_);
    // After an operand, a name is an operator such as `and`.
    if (std::exchange(after_operand_, false) || after.starts_with("::") ||
        (after.starts_with('(') && is_node_type(word))) {
      result_.text += word;
    } else if (after.starts_with('(')) {
      rest_ = after;
      call(word);
    } else if (rest_.starts_with(":*")) {
      take(2);
      result_.text += "*[starts-with(name(),'" + word + ":')]";
      after_operand_ = true;
    } else {
      result_.names.insert(word);
      result_.text += word.find(':') == word.npos ? word : "*[name()='" + word + "']";
      after_operand_ = true;
    }
  }

  void call(const std::string& word) {
    const Function* const function = find_function(word);
    if (function == nullptr) throw ConfigError(unknown_function(word));
    result_.functions.insert(word);
    result_.text += function->run != nullptr ? " covey-" + word : word;
    open(function);
    result_.text += wrapper(open_.back());
  }

  /// The start of the call that goes around the bracket's next argument, if any does.
  static std::string_view wrapper(const Bracket& bracket) {
    const std::size_t index = bracket.arguments.size();
    if (bracket.function == nullptr) return "";
    if (index < bracket.function->texts) return "covey-string(";
    if (bracket.function->name != "if" || index > 1) return "";
    return index == 0 ? "covey-if-test(" : "covey-if-then(";
  }

  void open(const Function* function) {
    if (open_.size() == deepest_brackets)
      throw ConfigError(fmt::format("brackets may be {} deep at most", deepest_brackets));
    copy(1);
    open_.push_back(
        {.function = function, .written_at = result_.text.size(), .argument_at = offset()});
    after_operand_ = false;
  }

  void end_argument(Bracket& bracket) {
    if (!wrapper(bracket).empty()) result_.text += ')';
    bracket.arguments.emplace_back(
        config::trim(whole_.substr(bracket.argument_at, offset() - bracket.argument_at)));
    bracket.argument_at = offset() + 1;
  }

  void comma() {
    if (open_.empty() || open_.back().function == nullptr)
      throw ConfigError("a comma stands outside a function's arguments");
    Bracket& bracket = open_.back();
    end_argument(bracket);
    copy(1);
    result_.text += wrapper(bracket);
    after_operand_ = false;
  }

  void close() {
    if (open_.empty()) throw ConfigError("a bracket is closed that was never opened");
    Bracket bracket = std::move(open_.back());
    open_.pop_back();
    end_argument(bracket);
    copy(1);
    after_operand_ = true;
    if (bracket.function == nullptr) return;
    if (bracket.arguments == std::vector<std::string>{""}) bracket.arguments.clear();
    check_arguments(*bracket.function, bracket.arguments.size());
    if (bracket.function->name != "DocToDOM") return;
    // The function must know the name that follows it, to tell whether that is the root's.
    const std::string_view next = rest_.starts_with('/') ? rest_.substr(1) : "";
    result_.text.insert(bracket.written_at,
                        fmt::format("'{}',", next.substr(0, name_length(next))));
  }

  const std::string_view whole_;
  std::string_view rest_ = whole_;
  Rewritten result_;
  std::vector<Bracket> open_;
  bool after_operand_ = false;
};

}  // namespace

Rewritten rewrite(std::string_view expression) {
  if (expression.size() > longest_expression)
    throw ConfigError(fmt::format("it is over {} KiB long", longest_expression >> 10));
  return Rewriter(expression).run();
}

}  // namespace covey::process::xml
