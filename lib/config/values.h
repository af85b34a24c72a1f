#pragma once

#include <string>
#include <string_view>

#include "covey/attributes.h"

namespace covey::config {

/// Reads `text` as a value of the row's type, within its range and choices. Throws a `ConfigError`
/// that gives the cause but not the name, and that never repeats a secret.
Attributes::Value parse_value(const Attribute& row, std::string_view text);
/// Throws `ConfigError` for a time other than 0 that has no unit, or an ambiguous one.
void require_unit(const std::string& text);
/// The row's default, which may lie outside its range, or be left empty.
Attributes::Value default_value(const Attribute& row);
/// As a stack would write it.
std::string format_value(const Attributes::Value& value);

inline constexpr std::string_view mask = "****";
/// Whether a name that no table describes suggests a secret.
bool names_a_secret(std::string_view name);
/// Masks the passwords in any URLs and stacks that `text` holds.
std::string mask_passwords(std::string_view written);

}  // namespace covey::config
