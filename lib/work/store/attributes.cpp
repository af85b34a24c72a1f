#include "store/attributes.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>

#include "covey/error.h"
#include "store/text.h"

namespace covey::store {
namespace {

void check_attribute(std::string_view name, std::string_view value) {
  constexpr std::string_view allowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
  if (name.empty() || name.size() > max_attribute_name_bytes ||
      name.find_first_not_of(allowed) != name.npos) {
    throw ConfigError(fmt::format("an attribute's name is 1 to {} letters, digits, _, . or -",
                                  max_attribute_name_bytes));
  }
  if (value.size() > max_name_bytes || !is_text(value) ||
      value.find_first_of("\r\n") != value.npos) {
    throw ConfigError(
        fmt::format("the attribute {} must be one line of UTF-8 text, of at most {} bytes", name,
                    max_name_bytes));
  }
}

bool matches_label(const std::string& pattern, const std::string& label) {
  std::string glob;
  for (const char c : fold_case(pattern)) {
    if (c == '?' || c == '[' || c == '\\') glob += '\\';
    glob += c;
  }
  return !label.empty() && fnmatch(glob.c_str(), fold_case(label).c_str(), 0) == 0;
}

}  // namespace

void check_attributes(const Attributes& attributes) {
  if (attributes.size() > max_attributes)
    throw ConfigError(fmt::format("an instance has at most {} attributes", max_attributes));
  for (const auto& [name, value] : attributes) check_attribute(name, value);
}

std::pair<std::string, std::string> parse_attribute(std::string_view text) {
  const std::size_t sign = text.find('=');
  if (sign == text.npos) throw ConfigError("an attribute is written as NAME=VALUE");
  check_attribute(text.substr(0, sign), text.substr(sign + 1));
  return {std::string(text.substr(0, sign)), std::string(text.substr(sign + 1))};
}

std::string encode(const Attributes& attributes) {
  std::string text;
  for (const auto& [name, value] : attributes) text.append(name).append("=").append(value) += '\n';
  return text;
}

Attributes decode_attributes(std::string_view text) {
  Attributes attributes;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    attributes.insert(parse_attribute(line));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return attributes;
}

std::string fold_case(std::string_view label) {
  std::string folded(label);
  for (char& c : folded) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return folded;
}

std::vector<std::pair<std::string, std::string>> terms_of(const std::string& label,
                                                          const Attributes& attributes) {
  std::vector<std::pair<std::string, std::string>> terms(attributes.begin(), attributes.end());
  if (!label.empty()) terms.emplace_back(label_term, fold_case(label));
  return terms;
}

bool matches(const Filter& filter, const Instance& row) {
  const auto allows = [](const auto& wanted, const auto& value) {
    return !wanted || *wanted == value;
  };
  const auto within = [](WallTime time, const auto& since, const auto& before) {
    return (!since || time >= *since) && (!before || time < *before);
  };
  return (filter.states.empty() || std::ranges::count(filter.states, row.state) > 0) &&
         allows(filter.process, row.process) && allows(filter.key, row.key) &&
         allows(filter.owner, row.owner) && allows(filter.queue, row.queue) &&
         allows(filter.order_key, row.order_key) &&
         within(row.updated, filter.updated_since, filter.updated_before) &&
         within(row.submitted, filter.submitted_since, filter.submitted_before) &&
         std::ranges::includes(row.attributes, filter.attributes) &&
         (!filter.label || matches_label(*filter.label, row.label));
}

}  // namespace covey::store
