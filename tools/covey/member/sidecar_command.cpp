#include "member/sidecar_command.h"

#include <fmt/core.h>
#include <utf8.h>

#include "config/text.h"
#include "http/base64.h"

namespace covey::tool {
namespace {

constexpr std::size_t max_command_values = 10'000;
constexpr std::size_t max_id_bytes = 255;
constexpr double longest_timeout_ms = 86'400'000;

[[noreturn]] void refuse_field(const char* name, const char* wanted) {
  throw Error(fmt::format("it needs \"{}\", as {}", name, wanted));
}

}  // namespace

void SidecarCommand::parse(std::string_view text) {
  bytes_ = text.size() + sizeof *this;
  if (text.size() > max_bytes) throw Error(fmt::format("it is over {} MiB", max_bytes >> 20));
  std::size_t values = 0;
  const auto within_limits = [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > 2 || ++values > max_command_values)
      throw Error("it is nested or has too many fields");
    return true;
  };
  try {
    fields_ = Json::parse(text, within_limits);
  } catch (const Json::parse_error& error) {
    throw Error(fmt::format("it is not JSON in UTF-8, from byte {} on", error.byte));
  } catch (const Json::out_of_range&) {
    throw Error("it has a number that is too large");
  }
  if (!fields_.is_object()) throw Error("it is not a JSON object");
  if (auto id = take("id")) {
    if (!id->is_number_integer() &&
        !(id->is_string() && id->get_ref<std::string&>().size() <= max_id_bytes)) {
      refuse_field("id", "a whole number or a text of at most 255 bytes");
    }
    id_ = std::move(*id);
  }
  op_ = this->text("op");
}

std::optional<SidecarCommand::Json> SidecarCommand::take(const char* name) {
  const auto field = fields_.find(name);
  if (field == fields_.end()) return {};
  Json value = std::move(*field);
  fields_.erase(field);
  // Many languages write a field that is not set as null.
  if (value.is_null()) return {};
  return std::optional<Json>(std::in_place, std::move(value));
}

std::string SidecarCommand::text(const char* name, const std::optional<std::string>& otherwise) {
  auto value = take(name);
  if (!value && otherwise) return *otherwise;
  if (!value || !value->is_string()) refuse_field(name, "text");
  return std::move(value->get_ref<std::string&>());
}

bool SidecarCommand::flag(const char* name, std::optional<bool> otherwise) {
  const auto value = take(name);
  if (!value && otherwise) return *otherwise;
  if (!value || !value->is_boolean()) refuse_field(name, "true or false");
  return value->get<bool>();
}

std::string SidecarCommand::data() {
  const auto coded = take("base64");
  if (!coded) return text("data");
  if (take("data")) throw Error(R"(it has both "data" and "base64")");
  auto bytes =
      coded->is_string() ? http::from_base64(coded->get_ref<const std::string&>()) : std::nullopt;
  if (!bytes) refuse_field("base64", "standard base64 with its padding");
  return std::move(*bytes);
}

Duration SidecarCommand::timeout(double default_ms) {
  const auto value = take("timeout_ms");
  const double ms = !value ? default_ms : value->is_number() ? value->get<double>() : 0;
  if (ms < 1 || ms > longest_timeout_ms) refuse_field("timeout_ms", "a number from 1 to 86400000");
  return std::chrono::milliseconds(static_cast<std::int64_t>(ms));
}

Metadata SidecarCommand::metadata() {
  const auto value = take("metadata");
  if (!value || !value->is_object()) refuse_field("metadata", "an object of texts");
  Metadata metadata;
  for (const auto& [key, entry] : value->items()) {
    if (!entry.is_string()) refuse_field("metadata", "an object of texts");
    metadata[key] = entry.get<std::string>();
  }
  return metadata;
}

void SidecarCommand::finish() const {
  if (fields_.empty()) return;
  throw Error(fmt::format("{} takes no \"{}\"", op_, config::excerpt(fields_.begin().key())));
}

void set_event_data(SidecarCommand::Json& event, std::string_view bytes) {
  const bool text = utf8::is_valid(bytes.begin(), bytes.end());
  event[text ? "data" : "base64"] = text ? std::string(bytes) : http::to_base64(bytes);
}

std::string event_line(const SidecarCommand::Json& event) {
  return event.dump(-1, ' ', false, SidecarCommand::Json::error_handler_t::replace) + '\n';
}

}  // namespace covey::tool
