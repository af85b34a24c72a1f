#include "http/route.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "config/text.h"
#include "node/not_taken.h"

namespace covey::http {
namespace {

constexpr std::int64_t hundred_years_ms = std::int64_t{100} * 366 * 24 * 3600 * 1000;
/// Copying and printing JSON recurse, so a handler is given nothing deeper.
constexpr int max_json_depth = 16;
/// A parsed value takes up to fifty times the bytes of its text. A full batch has 40,002 values.
constexpr int max_json_values = 100'000;

/// Stops at the first value that is past a limit. It builds nothing, so a refusal takes no memory.
class JsonLimits final : public nlohmann::json_sax<Json> {
 public:
  bool null() override { return count(); }
  bool boolean(bool) override { return count(); }
  bool number_integer(number_integer_t) override { return count(); }
  bool number_unsigned(number_unsigned_t) override { return count(); }
  bool number_float(number_float_t, const string_t&) override { return count(); }
  bool string(string_t&) override { return count(); }
  bool binary(binary_t&) override { return count(); }
  bool key(string_t&) override { return true; }
  bool start_object(std::size_t) override { return enter(); }
  bool start_array(std::size_t) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool parse_error(std::size_t position, const std::string&, const Json::exception&) override {
    throw ConfigError(fmt::format("the body is not a JSON object; see byte {}", position));
  }

 private:
  bool count() {
    if (++values_ <= max_json_values) return true;
    throw ConfigError(fmt::format("the body has more than {} JSON values", max_json_values));
  }

  bool enter() {
    if (++depth_ <= max_json_depth) return count();
    throw ConfigError(fmt::format("the body is nested more than {} deep", max_json_depth));
  }

  bool leave() {
    --depth_;
    return true;
  }

  int depth_ = 0;
  int values_ = 0;
};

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

std::string Request::required(const std::string& name) const {
  std::optional<std::string> value = text(name);
  if (!value) throw ConfigError(fmt::format("the parameter '{}' is missing", name));
  return std::move(*value);
}

std::optional<Duration> Request::span(const std::string& name) const {
  const auto value = integer(name, 0, hundred_years_ms);
  return value ? std::optional<Duration>(std::chrono::milliseconds(*value)) : std::nullopt;
}

std::optional<WallTime> Request::time(const std::string& name) const {
  const auto value = integer(name, 0, 2 * hundred_years_ms);
  return value ? std::optional(WallTime(std::chrono::milliseconds(*value))) : std::nullopt;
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

Json Request::object() const {
  // The parser takes a NUL for the end of its input, and would ignore the rest.
  if (body.view().find('\0') != std::string_view::npos) {
    throw ConfigError("the body is not a JSON object; it holds a NUL");
  }
  JsonLimits limits;
  Json::sax_parse(body.view(), &limits);
  Json value = Json::parse(body.view(), nullptr, false);
  if (!value.is_object()) throw ConfigError("the body is not a JSON object");
  return value;
}

Json Request::object(std::initializer_list<std::string_view> fields) const {
  Json value = object();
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

int status_of(const std::exception& error) {
  if (const auto* refusal = dynamic_cast<const Refusal*>(&error)) return refusal->status;
  if (dynamic_cast<const ConfigError*>(&error)) return 400;
  return dynamic_cast<const Error*>(&error) || dynamic_cast<const std::bad_alloc*>(&error) ? 503
                                                                                           : 500;
}

Response error_response(const std::exception& error) {
  const bool no_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
  const char* text = no_memory ? "the node is out of memory" : error.what();
  const bool overloaded = dynamic_cast<const Overloaded*>(&error) != nullptr;
  Json body = Json::object({{"error", text}});
  if (overloaded || dynamic_cast<const node::NotTaken*>(&error)) body["repeatable"] = true;
  Response response = json_response(body, status_of(error));
  if (overloaded) response.overload = text;
  if (const auto* refusal = dynamic_cast<const Refusal*>(&error)) response.allow = refusal->allow;
  return response;
}

}  // namespace covey::http
