#pragma once

#include <cstdint>
#include <deque>
#include <map>

#include "covey/batch.h"

namespace covey {

/// A place in a stream of batches: the sum of the costs of all batches before it.
using StreamPosition = std::uint64_t;

/// The memory that keeping a batch takes. The fixed part lets many small batches fill a window too.
inline std::size_t stream_cost(const Batch& batch) {
  return 256 + batch.headers.size() + batch.body.size();
}

struct StreamEntry {
  StreamPosition end() const { return start + stream_cost(batch); }

  StreamPosition start = 0;
  Batch batch;
};

/// The multicasts of one view that this member has received, and that it or another member may
/// still have to deliver. Each sender's stream is without gaps.
class ViewLog {
 public:
  struct Stream {
    std::deque<StreamEntry> kept;
    std::size_t delivered_entries = 0;  ///< How many of `kept`.
    StreamPosition delivered = 0;
    StreamPosition received = 0;
  };

  /// Ignores a batch that is not the next of its origin.
  void append(StreamPosition start, Batch&& batch);
  /// The sender's next batch that starts before `end`, which now counts as delivered; or null.
  const Batch* take_next(MemberId sender, StreamPosition end);
  /// Forgets the batches before `stable`, which every member of the view has delivered.
  void trim(MemberId sender, StreamPosition stable);

  /// Null for a sender of which nothing has come.
  const Stream* find(MemberId sender) const;
  const std::map<MemberId, Stream>& streams() const { return streams_; }
  /// The cost of all that is kept.
  std::size_t bytes() const { return bytes_; }

 private:
  std::map<MemberId, Stream> streams_;
  std::size_t bytes_ = 0;
};

}  // namespace covey
