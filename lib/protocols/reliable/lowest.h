#pragma once

#include <map>

#include "protocols/reliable/ack.h"

namespace covey {

/// The lowest of many sequence numbers, each of which rises now and then. It spares a send window
/// the walk through all its receivers at each acknowledgement.
class Lowest {
 public:
  void add(Sequence value) { ++counts_[value]; }

  void remove(Sequence value) {
    const auto entry = counts_.find(value);
    if (--entry->second == 0) counts_.erase(entry);
  }

  /// Raises `value`, which was added before, unless it is higher already.
  void raise(Sequence& value, Sequence to) {
    if (to <= value) return;
    remove(value);
    add(value = to);
  }

  Sequence value_or(Sequence none) const { return counts_.empty() ? none : counts_.begin()->first; }

 private:
  std::map<Sequence, std::size_t> counts_;
};

}  // namespace covey
