#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string_view>
#include <utility>

#include "covey/protocol.h"

namespace covey {

/// Counts one kind of trouble that others can cause at will, and warns of it once a minute at most.
class CappedWarning {
 public:
  CappedWarning(Environment& environment, std::string_view counter)
      : environment_(environment), count_(environment.counter(counter)) {}

  template <typename... Args>
  void operator()(fmt::format_string<Args...> format, Args&&... args) {
    ++count_;
    if (environment_.now() < quiet_until_) return;
    quiet_until_ = environment_.now() + std::chrono::minutes(1);
    environment_.log(LogLevel::warning, fmt::format(format, std::forward<Args>(args)...));
  }

 private:
  Environment& environment_;
  std::uint64_t& count_;
  TimePoint quiet_until_ = TimePoint::min();
};

}  // namespace covey
