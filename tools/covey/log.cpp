#include "log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/log_queue.h"
#include "covey/error.h"

namespace covey::tool {

namespace {

LogSink direct_log(LogLevel level, std::string format) {
  static constexpr std::string_view names[] = {"debug", "info", "warning", "error"};
  static constexpr spdlog::level::level_enum levels[] = {spdlog::level::debug, spdlog::level::info,
                                                         spdlog::level::warn, spdlog::level::err};
  if (const char* wanted = std::getenv("COVEY_LOG"); wanted && *wanted) {
    const auto* name = std::ranges::find(names, wanted);
    if (name == std::end(names)) throw ConfigError("COVEY_LOG is debug, info, warning or error");
    level = static_cast<LogLevel>(name - names);
  }
  if (const char* wanted = std::getenv("COVEY_LOG_FORMAT"); wanted && format.empty())
    format = wanted;
  if (!format.empty() && format != "text" && format != "json") {
    throw ConfigError("the log format (--log-format, COVEY_LOG_FORMAT) is text or json");
  }
  auto logger = std::make_shared<spdlog::logger>(
      "covey", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
  logger->set_pattern("%Y-%m-%d %T.%e %^%l%$ %v");
  logger->set_level(levels[static_cast<int>(level)]);
  if (format == "json") {
    logger->set_pattern(R"({"time":"%Y-%m-%dT%T.%eZ","level":"%l","message":%v})",
                        spdlog::pattern_time_type::utc);
    return [logger](LogLevel severity, std::string_view text) {
      const std::string quoted =
          nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
      logger->log(levels[static_cast<int>(severity)], spdlog::string_view_t(quoted));
    };
  }
  return [logger](LogLevel severity, std::string_view text) {
    // Control characters are replaced, because the text may hold names from other members, which
    // must not forge a line or control the terminal.
    std::string line(text);
    std::ranges::replace_if(line, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
    logger->log(levels[static_cast<int>(severity)], spdlog::string_view_t(line));
  };
}

/// The queues are never destroyed, since threads may log while the process exits.
std::vector<LogQueue>& log_queues() {
  static auto* queues = new std::vector<LogQueue>;
  return *queues;
}

}  // namespace

LogSink stderr_log(LogLevel level, std::string format) {
  return std::bind_front(&LogQueue::write,
                         log_queues().emplace_back(direct_log(level, std::move(format))));
}

bool flush_logs() {
  return std::ranges::all_of(
      log_queues(), [](const LogQueue& queue) { return queue.flush(std::chrono::seconds(1)); });
}

}  // namespace covey::tool
