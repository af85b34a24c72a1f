#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace covey {

/// Immutable bytes. Copies and slices share one buffer, and may go to other threads.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(std::string data) {
    auto owner = std::make_shared<const std::string>(std::move(data));
    view_ = *owner;
    owner_ = std::move(owner);
  }
  /// `owner` keeps `view` alive and unchanged.
  Bytes(std::shared_ptr<const void> owner, std::string_view view)
      : owner_(std::move(owner)), view_(view) {}

  std::string_view view() const { return view_; }
  const char* data() const { return view_.data(); }
  std::size_t size() const { return view_.size(); }
  bool empty() const { return view_.empty(); }
  /// Requires `offset <= size()`; the length is cut to fit.
  Bytes slice(std::size_t offset, std::size_t length = std::string_view::npos) const {
    return {owner_, view_.substr(offset, length)};
  }

 private:
  std::shared_ptr<const void> owner_;
  std::string_view view_;
};

}  // namespace covey
