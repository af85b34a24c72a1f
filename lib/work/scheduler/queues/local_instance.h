#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "scheduler/settings.h"
#include "store/instance.h"

namespace covey::scheduler {

/// A larger document waits in the store, and is read when its instance starts.
inline constexpr std::size_t cached_document_bytes = 2048;

/// An instance that this node holds in memory. At any time exactly one part of the scheduler has
/// it (a queue, a worker, an offer or a commit), and only that part passes it on or forgets it.
struct LocalInstance {
  /// As last committed. Its `attempts` counts the starts that have not come to an orderly end.
  store::Instance row;
  /// Its version and its step in that, as of its last arrival. Null while the version is unknown.
  std::shared_ptr<const ProcessDefinition> process;
  int step = 0;
  std::optional<Bytes> document;  ///< Absent while it is only in the store.
  bool prefetched = false;        ///< Its document has been asked for ahead of a start.
  TimePoint queued_at;
  bool rearrived =
      false;  ///< It was queued already, and arrives only to be given its version anew.
  TimePoint settled_until;  ///< After a handoff, it is not handed off for load before this time.
  int moves = 0;            ///< Its handoffs since it last ran, as far as this node has been told.
  TimePoint cycle_began;
  int cycle_steps = 0;
  bool first_cycle = false;

  bool running = false;
  std::atomic<bool> cancelled{false};  ///< The one field that workers read.

  bool can_run() const { return process != nullptr && process->can_run(step); }
};

}  // namespace covey::scheduler
