#pragma once

#include <cstddef>
#include <memory>

#include "covey/bytes.h"

namespace covey {

/// Uninitialised memory that is filled once and then becomes `Bytes`. Buffers of about a full
/// batch are recycled, because the allocator would hand their pages back to the kernel each time.
class Buffer {
 public:
  /// The size of a recycled block. No buffer holds more than four times what was asked for.
  static constexpr std::size_t block_bytes = 65'536;

  Buffer() = default;
  explicit Buffer(std::size_t size);

  char* data() const { return data_.get(); }
  std::size_t size() const { return size_; }
  /// The first `length` bytes. Leaves this buffer empty.
  Bytes freeze(std::size_t length);

  static Bytes copy(std::string_view bytes);

 private:
  std::shared_ptr<char[]> data_;
  std::size_t size_ = 0;
};

}  // namespace covey
