#include "log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <algorithm>
#include <cstdlib>

#include "covey/error.h"

namespace covey::tool {

LogSink stderr_log(LogLevel level) {
  static constexpr std::string_view names[] = {"debug", "info", "warning", "error"};
  static constexpr spdlog::level::level_enum levels[] = {spdlog::level::debug, spdlog::level::info,
                                                         spdlog::level::warn, spdlog::level::err};
  if (const char* wanted = std::getenv("COVEY_LOG"); wanted && *wanted) {
    const auto* name = std::ranges::find(names, wanted);
    if (name == std::end(names)) throw ConfigError("COVEY_LOG is debug, info, warning or error");
    level = static_cast<LogLevel>(name - names);
  }
  auto logger = std::make_shared<spdlog::logger>(
      "covey", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
  logger->set_pattern("%Y-%m-%d %T.%e %^%l%$ %v");
  logger->set_level(levels[static_cast<int>(level)]);
  return [logger](LogLevel severity, std::string_view text) {
    // Names come from other members, and must not forge a line or drive the terminal.
    std::string line(text);
    std::ranges::replace_if(line, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
    logger->log(levels[static_cast<int>(severity)], spdlog::string_view_t(line));
  };
}

}  // namespace covey::tool
