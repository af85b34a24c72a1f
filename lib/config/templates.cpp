#include "config/templates.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <set>
#include <utility>

#include "config/foreign_keys.h"
#include "config/text.h"
#include "config/written_stack.h"
#include "covey/error.h"

namespace covey::config {
namespace {

constexpr std::size_t max_condition_depth = 64;
constexpr std::size_t max_directives = 100'000;

/// Follows a template's directives. Throws `ConfigError` for one that it cannot follow.
class Conditions {
 public:
  Conditions(const std::string& file, TemplateVariables& variables)
      : file_(file), variables_(variables) {}

  /// Tells, by line number, which lines are directives or lie in a branch that is not taken.
  std::vector<bool> lines_left_out(std::string_view text) {
    std::vector<bool> left_out{false};
    for (std::size_t directives = 0; !text.empty();) {
      const std::string_view line = take_line(text);
      const bool directive = line.starts_with("#:") && is_template_directive(line);
      if (directive) {
        const Property at{std::string(line), {}, file_, static_cast<int>(left_out.size())};
        if (++directives > max_directives) fail(at, "is one directive too many");
        follow(at);
      }
      left_out.push_back(directive || !in_force());
    }
    if (!open_.empty()) fail(open_.back().start, "has no #:endif");
    return left_out;
  }

  std::vector<Remark>& remarks() { return remarks_; }

 private:
  struct Condition {
    Property start;
    bool reached = false;  ///< Whether the branches around it are taken.
    bool holds = false;
    bool in_else = false;
  };

  [[noreturn]] static void fail(const Property& at, std::string_view cause) {
    throw ConfigError(fmt::format("{} in line {} {}", excerpt(at.key), at.line, cause));
  }

  bool in_force() const {
    return open_.empty() || (open_.back().reached && open_.back().holds != open_.back().in_else);
  }

  void follow(const Property& at) {
    // A directive may be followed by a remark.
    const std::string text = at.key.substr(2, at.key.find(" #", 2) - 2);
    const std::vector<std::string> words = split(text, " \t");
    const std::string word = lower(words.at(0));
    const bool chained = words.size() > 1 && words[1].starts_with("if");
    if (word == "endif" || (word == "else" && !chained)) {
      if (open_.empty()) fail(at, "follows no #:if");
      if (word == "endif") return open_.pop_back();
      if (std::exchange(open_.back().in_else, true)) fail(at, "is the second of its #:if");
    } else {
      if (open_.size() == max_condition_depth) {
        fail(at, fmt::format("is nested over {} deep", max_condition_depth));
      }
      open_.push_back({at, in_force(), holds(at, word, words)});
    }
    if (open_.back().reached && !in_force()) remarks_.push_back({at, "its branch is not taken"});
  }

  bool holds(const Property& at, const std::string& word, const std::vector<std::string>& words) {
    const bool compares = word == "if" && words.size() == 3;
    if (!compares && (words.size() != 2 || (word != "ifdef" && word != "ifndef"))) {
      fail(at, "is none of #:ifdef NAME, #:ifndef NAME, #:if NAME VALUE, #:else and #:endif");
    }
    const auto found = variables_.values.find(words[1]);
    if (found != variables_.values.end()) {
      if (in_force()) variables_.tested.insert(words[1]);
      return compares ? lower(found->second) == lower(words[2]) : word == "ifdef";
    }
    if (!variables_.has_sandbox && in_force()) {
      remarks_.push_back({{"sandbox.cfg", {}, at.file, at.line},
                          fmt::format("there is none beside this template, so {} takes {} as unset",
                                      "#:" + word, excerpt(words[1])),
                          "Copy sandbox.cfg into this folder, or use the generated file"});
    }
    return word == "ifndef";
  }

  const std::string& file_;
  TemplateVariables& variables_;
  std::vector<Condition> open_;
  std::vector<Remark> remarks_;
};

/// Text such as `&amp;` is left alone. So is a name in capitals that is not set, which would pass
/// for a name, a path or a host if the property did not get a fault.
std::string fill_template(std::string_view text, const Variables& values, Property& property) {
  static const RE2 capitals("[A-Z0-9_.]+");
  std::string filled;
  for (std::size_t end; (end = text.find(';')) != std::string_view::npos;) {
    const std::size_t sign = text.rfind('&', end);
    const std::string name(sign < end ? text.substr(sign + 1, end - sign - 1) : "");
    if (const auto found = values.find(name); found != values.end() && !name.empty()) {
      filled.append(text.substr(0, sign)).append(found->second);
      property.filled_from.push_back(name);
      if (filled.size() > max_stack_bytes) {
        fail_at(property.where(),
                fmt::format("variables make it longer than {} bytes", max_stack_bytes));
      }
    } else {
      filled += text.substr(0, end + 1);
      if (property.fault.empty() && RE2::FullMatch(name, capitals)) {
        property.fault = fmt::format(
            "&{}; is not set in the sandbox.cfg or tuning.properties beside this template",
            excerpt(name));
      }
    }
    text.remove_prefix(end + 1);
  }
  return filled.append(text);
}

}  // namespace

bool is_template_directive(std::string_view line) {
  static const RE2 directive(R"(#:(?:[A-Za-z].*|\s+ifn?def\s+\S+|\s+else|\s+endif))");
  return RE2::FullMatch(std::string(line), directive);
}

ParsedFile parse_template(std::string_view text, const std::string& file,
                          TemplateVariables& variables, std::vector<Remark>& remarks) {
  std::vector<bool> left_out;
  std::string flaw;
  try {
    Conditions conditions(file, variables);
    left_out = conditions.lines_left_out(with_plain_spaces(text));
    std::ranges::move(conditions.remarks(), std::back_inserter(remarks));
  } catch (const ConfigError& error) {
    flaw =
        fmt::format("{}; correct the template, or put the generated file beside it", error.what());
  }
  ParsedFile parsed = parse_file(text, file, left_out);
  std::size_t bytes = 0;
  for (Property& property : parsed.properties) {
    property.fault = flaw;
    property.key = fill_template(property.key, variables.values, property);
    property.value = fill_template(property.value, variables.values, property);
    bytes += property.key.size() + property.value.size();
    if (bytes > 2 * max_properties_bytes) {
      fail_at(file,
              fmt::format("variables make it longer than {} bytes", 2 * max_properties_bytes));
    }
  }
  return parsed;
}

std::vector<Remark> unread_keys(std::string_view text, const std::string& file,
                                TemplateVariables variables) {
  std::vector<Remark> branches;
  std::vector<Property> properties = parse_template(text, file, variables, branches).properties;
  if (std::ranges::any_of(branches, [](const Remark& one) { return !one.advice.empty(); }))
    return {};
  std::vector<Remark> remarks;
  std::set<std::string> seen;
  // The last line with a key decides.
  std::ranges::reverse(properties);
  for (Property& property : properties) {
    if (!seen.insert(property.key).second || !property.fault.empty()) continue;
    translate(property);
    remarks.push_back({std::move(property),
                       "the file made from this template is read instead, and does not agree",
                       "Make the two files agree, or delete one of them", true});
  }
  std::ranges::reverse(remarks);
  return remarks;
}

}  // namespace covey::config
