#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "covey/channel.h"

namespace covey::tool {

/// One line of a sidecar's input. Its fields are taken one by one, so that any which the operation
/// does not know are left over. All methods throw `Error` for a field that is missing or wrong.
class SidecarCommand {
 public:
  using Json = nlohmann::ordered_json;
  /// The largest message fits in it as base64.
  static constexpr std::size_t max_bytes = std::size_t{256} << 20;

  explicit SidecarCommand(std::uint64_t line) : line_(line) {}
  void parse(std::string_view text);

  std::uint64_t line() const { return line_; }
  const std::string& op() const { return op_; }
  /// Null if it has none.
  const Json& id() const { return id_; }
  std::size_t bytes() const { return bytes_; }

  std::string text(const char* name, const std::optional<std::string>& otherwise = {});
  bool flag(const char* name, std::optional<bool> otherwise = false);
  /// From `data` or `base64`.
  std::string data();
  Duration timeout(double default_ms = 30'000);
  Metadata metadata();
  /// Refuses the fields that have not been taken.
  void finish() const;

 private:
  std::optional<Json> take(const char* name);

  std::uint64_t line_;
  std::size_t bytes_ = 0;
  Json fields_;
  std::string op_;
  Json id_;
};

/// Sets `data`, or `base64` if the bytes are not UTF-8.
void set_event_data(SidecarCommand::Json& event, std::string_view bytes);
std::string event_line(const SidecarCommand::Json& event);

}  // namespace covey::tool
