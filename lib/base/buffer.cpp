#include "base/buffer.h"

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

namespace covey {
namespace {

class BlockPool {
 public:
  /// The pool is never destroyed, because bytes may be released while the process exits.
  static BlockPool& instance() {
    static auto* pool = new BlockPool;
    return *pool;
  }

  char* take() {
    const std::lock_guard lock(mutex_);
    if (free_.empty()) return new char[Buffer::block_bytes];
    char* block = free_.back();
    free_.pop_back();
    return block;
  }

  void give(char* block) {
    const std::lock_guard lock(mutex_);
    if (free_.size() < most_free) {
      free_.push_back(block);
    } else {
      delete[] block;
    }
  }

 private:
  static constexpr std::size_t most_free = 128;

  std::mutex mutex_;
  std::vector<char*> free_;
};

}  // namespace

Buffer::Buffer(std::size_t size) : size_(size) {
  if (size >= block_bytes / 4 && size <= block_bytes) {
    data_ = {BlockPool::instance().take(), [](char* block) { BlockPool::instance().give(block); }};
  } else {
    data_ = std::make_shared_for_overwrite<char[]>(std::max<std::size_t>(size, 1));
  }
}

Bytes Buffer::freeze(std::size_t length) {
  const std::string_view view(data(), length);
  size_ = 0;
  return {std::exchange(data_, {}), view};
}

Bytes Buffer::copy(std::string_view bytes) {
  Buffer buffer(bytes.size());
  bytes.copy(buffer.data(), bytes.size());
  return buffer.freeze(bytes.size());
}

}  // namespace covey
