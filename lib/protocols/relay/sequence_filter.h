#pragma once

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "protocols/relay/packet.h"

namespace covey::relay {

/// The next number in the stream of each member of other sites. Nobody tells of their leaving, so
/// a sender is forgotten once this many others have been heard since.
class NextSequences {
 public:
  static constexpr std::size_t remembered_senders = 16'384;

  /// Zero for a new sender. The reference lasts until the next call.
  Sequence& next(MemberId sender) {
    if (const auto found = recent_.find(sender); found != recent_.end()) return found->second;
    const auto earlier = older_.extract(sender);
    if (recent_.size() == remembered_senders) older_ = std::exchange(recent_, {});
    return recent_[sender] = earlier ? earlier.mapped() : 0;
  }

 private:
  std::unordered_map<MemberId, Sequence> recent_;
  std::unordered_map<MemberId, Sequence> older_;
};

/// The far end of streams: lets batches pass once and in order. One that comes early is dropped,
/// as the sender's next probe has all sent again from the first that is missing.
class SequenceFilter {
 public:
  struct Verdict {
    bool pass = false;     ///< Of data: it is the next.
    bool skipped = false;  ///< The stream is new here, or its sender gave up on a part of it.
    bool missing = false;  ///< Of a probe: some of what went before it has not come.
    Sequence next = 0;
  };

  /// Takes reliable data or a probe, with one target.
  Verdict judge(const Label& label) {
    Sequence& next = expected_.next(MemberId{label.from()});
    const Sequence floor = std::max<Sequence>(label.targets(0).floor(), 1);
    Verdict verdict{.skipped = next < floor};
    next = std::max(next, floor);
    verdict.pass = label.kind() == Label::DATA && label.sequence() == next;
    verdict.missing = label.kind() == Label::PROBE && label.sequence() >= next;
    if (verdict.pass) ++next;
    verdict.next = next;
    return verdict;
  }

 private:
  NextSequences expected_;
};

}  // namespace covey::relay
