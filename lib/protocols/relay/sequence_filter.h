#pragma once

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "protocols/relay/packet.h"

namespace covey::relay {

/// A value for each sender. Nobody reports when a member of another site leaves, so a sender is
/// forgotten once `remembered_senders` others have been heard since.
template <typename Value>
class RecentSenders {
 public:
  static constexpr std::size_t remembered_senders = 16'384;

  /// Empty for a new sender. The reference lasts until the next call.
  Value& of(MemberId sender) {
    if (const auto found = recent_.find(sender); found != recent_.end()) return found->second;
    const auto earlier = older_.extract(sender);
    if (recent_.size() == remembered_senders) older_ = std::exchange(recent_, {});
    return recent_[sender] = earlier ? std::move(earlier.mapped()) : Value{};
  }

  std::map<MemberId, Value> all() const {
    std::map<MemberId, Value> values(recent_.begin(), recent_.end());
    values.insert(older_.begin(), older_.end());
    return values;
  }

 private:
  std::unordered_map<MemberId, Value> recent_;
  std::unordered_map<MemberId, Value> older_;
};

/// The receiving end of streams: it lets each batch pass once, and in order. A batch that comes
/// early is dropped, because the sender's next probe causes everything from the first missing batch
/// on to be sent again.
class SequenceFilter {
 public:
  struct Verdict {
    /// The packet holds data, and is the next in its stream.
    bool pass = false;
    bool skipped = false;  ///< The stream is new here, or its sender gave up on a part of it.
    /// The packet is a probe, and some of the data that was sent before it has not arrived.
    bool missing = false;
    Sequence next = 0;
  };

  /// Takes reliable data or a probe, with one target.
  Verdict judge(const Label& label) {
    Sequence& next = expected_.of(MemberId{label.from()});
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
  RecentSenders<Sequence> expected_;
};

}  // namespace covey::relay
