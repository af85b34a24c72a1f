#include "config/embedded/wildfly_expressions.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include "covey/error.h"

namespace covey::config {
namespace {

constexpr std::size_t max_property_depth = 16;

std::string as_environment_name(std::string name) {
  for (char& c : name) {
    if (c >= 'a' && c <= 'z') {
      c -= 'a' - 'A';
    } else if ((c < 'A' || c > 'Z') && (c < '0' || c > '9')) {
      c = '_';
    }
  }
  return name;
}

}  // namespace

void WildFlyExpressions::define(const XmlElement& parent) {
  for (const XmlElement& property : parent.child("system-properties").children("property")) {
    if (!property.has("value")) continue;
    written_[property.node.attribute("name").value()] = property.node.attribute("value").value();
  }
  filled_.clear();
}

Expansion WildFlyExpressions::expand(std::string_view text) {
  static const RE2 doubled_dollar(R"(\$\$([^{]|$))");
  std::string plain(text);
  // WildFly leaves a value alone unless it holds an expression.
  if (plain.find("${") != std::string::npos) RE2::GlobalReplace(&plain, doubled_dollar, R"($\1)");
  return expand_with(plain, [this](const std::string& name) { return find(name); });
}

std::optional<std::string> WildFlyExpressions::find(const std::string& name) {
  // What follows these two would otherwise be taken for a default, and become the secret.
  if (name == "VAULT" || name == "ENC") {
    throw ConfigError(fmt::format(
        "Covey cannot decrypt ${{{}::..}}; write ${{env.NAME}} or ${{file:PATH}}", name));
  }
  if (written_.contains(name) && !under_way_.contains(name)) return fill_property(name);
  for (const std::string& spelling : {name, as_environment_name(name)}) {
    asked_.insert(spelling);
    if (auto value = find_variable(spelling, variables_)) return value;
  }
  return std::nullopt;
}

std::string WildFlyExpressions::fill_property(const std::string& name) {
  if (const auto known = filled_.find(name); known != filled_.end()) return known->second;
  if (under_way_.size() == max_property_depth) {
    throw ConfigError(fmt::format("system properties are nested over {} deep", max_property_depth));
  }
  under_way_.insert(name);
  const Expansion value = expand(written_.at(name));
  under_way_.erase(name);
  if (!value.unset.empty()) {
    throw ConfigError(
        fmt::format("{} is not set for the system property {}", value.unset, excerpt(name)));
  }
  filled_bytes_ += value.text.size();
  if (filled_bytes_ > max_stack_bytes) {
    throw ConfigError(fmt::format("system properties add up to over {} bytes", max_stack_bytes));
  }
  const auto given = variables_.find(name);
  if (given != variables_.end() && given->second != value.text) overridden_.insert(name);
  return filled_[name] = value.text;
}

}  // namespace covey::config
