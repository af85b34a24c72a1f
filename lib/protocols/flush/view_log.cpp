#include "protocols/flush/view_log.h"

namespace covey {

void ViewLog::append(StreamPosition start, Batch&& batch) {
  Stream& stream = streams_[batch.origin];
  if (start != stream.received) return;
  bytes_ += stream_cost(batch);
  stream.received = stream.kept.emplace_back(StreamEntry{start, std::move(batch)}).end();
}

const Batch* ViewLog::take_next(MemberId sender, StreamPosition end) {
  const auto found = streams_.find(sender);
  if (found == streams_.end()) return nullptr;
  Stream& stream = found->second;
  if (stream.delivered >= end || stream.delivered == stream.received) return nullptr;
  const StreamEntry& next = stream.kept[stream.delivered_entries++];
  stream.delivered = next.end();
  return &next.batch;
}

void ViewLog::trim(MemberId sender, StreamPosition stable) {
  const auto found = streams_.find(sender);
  if (found == streams_.end()) return;
  Stream& stream = found->second;
  for (; stream.delivered_entries > 0 && stream.kept.front().end() <= stable;
       --stream.delivered_entries) {
    bytes_ -= stream_cost(stream.kept.front().batch);
    stream.kept.pop_front();
  }
}

const ViewLog::Stream* ViewLog::find(MemberId sender) const {
  const auto found = streams_.find(sender);
  return found != streams_.end() ? &found->second : nullptr;
}

}  // namespace covey
