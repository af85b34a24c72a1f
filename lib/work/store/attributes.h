#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "store/instance.h"

// The names and values by which instances are found.
namespace covey::store {

inline constexpr std::size_t max_attributes = 32;
inline constexpr std::size_t max_attribute_name_bytes = 64;

/// Throws `ConfigError`, with the cause, unless the store can keep them.
void check_attributes(const Attributes& attributes);
/// Reads `name=value`. Throws `ConfigError` unless the store can keep that.
std::pair<std::string, std::string> parse_attribute(std::string_view text);

/// A line of `name=value` for each.
std::string encode(const Attributes& attributes);
Attributes decode_attributes(std::string_view text);

/// Labels are compared in this form.
std::string fold_case(std::string_view label);
/// The name under which labels are indexed beside the attributes, none of which can have it.
inline constexpr std::string_view label_term = " label";
/// The row's attributes and its label, as they are indexed.
std::vector<std::pair<std::string, std::string>> terms_of(const std::string& label,
                                                          const Attributes& attributes);

/// Whether the row matches every field of the filter but `ids` and `due_by`.
bool matches(const Filter& filter, const Instance& row);

}  // namespace covey::store
