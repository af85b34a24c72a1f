#include "transports/tcp/frame_queue.h"

#include <algorithm>

#include "base/byte_order.h"

namespace covey {

void FrameQueue::push(Frame frame) {
  bytes_ += frame.size() + sizeof(Entry);
  Entry& entry = entries_.emplace_back();
  store_integer(entry.length, static_cast<std::uint32_t>(frame.size()));
  entry.frame = std::move(frame);
}

std::span<iovec> FrameQueue::gather(std::span<iovec> vectors) {
  std::size_t count = 0;
  std::size_t skip = written_;
  for (const Entry& entry : entries_) {
    for (std::string_view part : {std::string_view(entry.length, length_bytes),
                                  std::string_view(entry.frame.head), entry.frame.body.view()}) {
      const std::size_t skipped = std::min(skip, part.size());
      skip -= skipped;
      part.remove_prefix(skipped);
      if (part.empty()) continue;
      vectors[count++] = {const_cast<char*>(part.data()), part.size()};
      if (count == vectors.size()) return vectors;
    }
  }
  return vectors.first(count);
}

void FrameQueue::consume(std::size_t written) {
  written_ += written;
  while (!entries_.empty() && written_ >= length_bytes + entries_.front().frame.size()) {
    const std::size_t size = entries_.front().frame.size();
    written_ -= length_bytes + size;
    bytes_ -= size + sizeof(Entry);
    entries_.pop_front();
  }
}

}  // namespace covey
