#include "http/route.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "config/text.h"

namespace covey::http {
namespace {

/// Copying and printing JSON recurse, so a handler is given nothing deeper.
constexpr int max_json_depth = 16;

bool is_shallow(const Json& value, int levels) {
  if (!value.is_structured()) return true;
  const auto fits = [levels](const Json& part) { return is_shallow(part, levels - 1); };
  return levels > 0 && std::all_of(value.begin(), value.end(), fits);
}

}  // namespace

std::int64_t whole_number(std::string_view text, std::string_view what, std::int64_t min,
                          std::int64_t max) {
  std::int64_t value = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool whole = fault == std::errc{} && end == text.data() + text.size();
  if (whole && value >= min && value <= max) return value;
  const auto range =
      max == INT64_MAX ? fmt::format("{} up", min) : fmt::format("{} to {}", min, max);
  throw ConfigError(
      fmt::format("{} is a whole number from {}, not '{}'", what, range, config::excerpt(text)));
}

std::optional<std::string> Request::text(const std::string& name) const {
  if (query.count(name) > 1) throw ConfigError(name + " is given more than once");
  const auto found = query.find(name);
  return found == query.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::int64_t> Request::integer(const std::string& name, std::int64_t min,
                                             std::int64_t max) const {
  const auto value = text(name);
  return value ? std::optional(whole_number(*value, name, min, max)) : std::nullopt;
}

bool Request::flag(const std::string& name) const {
  const std::string value = text(name).value_or("false");
  if (value != "true" && value != "false") throw ConfigError(name + " is true or false");
  return value == "true";
}

std::vector<std::string> Request::list(const std::string& name) const {
  std::vector<std::string> values;
  for (auto [entry, end] = query.equal_range(name); entry != end; ++entry) {
    const auto pieces = config::split(entry->second, ",");
    // A filter that a script left empty must not select everything.
    if (pieces.empty()) throw ConfigError(name + " is empty");
    values.insert(values.end(), pieces.begin(), pieces.end());
  }
  return values;
}

Json Request::object(std::initializer_list<std::string_view> fields) const {
  Json value = Json::parse(body.view(), nullptr, false);
  if (!value.is_object()) throw ConfigError("the body is not a JSON object");
  if (!is_shallow(value, max_json_depth)) {
    throw ConfigError(fmt::format("the body is nested more than {} deep", max_json_depth));
  }
  for (const auto& field : value.items()) {
    if (std::ranges::find(fields, field.key()) != fields.end()) continue;
    throw ConfigError(fmt::format("unknown field '{}'; the fields are {}",
                                  config::excerpt(field.key()), fmt::join(fields, ", ")));
  }
  return value;
}

Response json_response(const Json& value, int status) {
  return {status, "application/json",
          Bytes(value.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n")};
}

}  // namespace covey::http
