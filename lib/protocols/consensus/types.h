#pragma once

#include <cstdint>
#include <string_view>

#include "covey/bytes.h"
#include "raft/stored.pb.h"

namespace covey::raft {

using Index = std::uint64_t;
using Term = std::uint64_t;
/// Identifies one log for as long as it exists, and so one voter. Never zero.
using LogId = std::uint64_t;
/// Identifies the voters that share a history. Zero before their first start.
using ClusterId = std::uint64_t;

/// The replicated state after the entry at `info.index()`. Immutable.
struct Snapshot {
  wire::SnapshotInfo info;
  Bytes state;
};

}  // namespace covey::raft
