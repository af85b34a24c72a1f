#pragma once

#include <string>
#include <utility>

#include "runtime/host.h"

namespace covey::intake {

/// What is wrong with an intake or a schedule at present. A new text is logged at most every ten
/// seconds, and the same one every five minutes.
class Trouble {
 public:
  /// `subject` begins each line, as in `intake orders`.
  Trouble(runtime::Host& host, std::string subject) : host_(host), subject_(std::move(subject)) {}

  /// An empty text means that all is well.
  void set(std::string text) {
    text_ = std::move(text);
    if (text_.empty()) return;
    const Duration pause = std::chrono::seconds(text_ == logged_ ? 300 : 10);
    if (!logged_.empty() && host_.now() - logged_at_ < pause) return;
    logged_ = text_;
    logged_at_ = host_.now();
    host_.log(LogLevel::warning, warning());
  }

  const std::string& text() const { return text_; }
  std::string warning() const { return subject_ + ": " + text_; }

 private:
  runtime::Host& host_;
  const std::string subject_;
  std::string text_;
  std::string logged_;
  TimePoint logged_at_;
};

}  // namespace covey::intake
