#pragma once

#include <mutex>
#include <string>

#include "agents/context.h"

namespace covey::agents {

/// What keeps one part of an agent from working on this node, logged when it changes. Thread-safe.
class Trouble {
 public:
  explicit Trouble(const Context& context) : context_(context) {}

  void report(const std::string& text) {
    const std::lock_guard lock(mutex_);
    if (text != text_) context_.log(LogLevel::warning, text);
    text_ = text;
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    text_.clear();
  }

  std::string text() const {
    const std::lock_guard lock(mutex_);
    return text_;
  }

 private:
  const Context& context_;
  mutable std::mutex mutex_;
  std::string text_;
};

}  // namespace covey::agents
