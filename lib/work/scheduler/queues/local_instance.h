#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "process/library.h"
#include "scheduler/settings.h"
#include "store/links.h"

namespace covey::scheduler {

/// A larger document waits in the store, and is read when its instance starts.
inline constexpr std::size_t cached_document_bytes = 2048;

/// Where an instance is in this node's definitions. All is null while a version is unknown.
struct Binding {
  std::shared_ptr<const ProcessDefinition> version;  ///< The instance's own.
  std::shared_ptr<const process::Library> library;   ///< Only for BPML.
  /// The one that has its next step, which may be an inline sub-process.
  std::shared_ptr<const ProcessDefinition> process;
  int step = 0;
};

/// An instance that this node holds in memory. At any time exactly one part of the scheduler has
/// it (a queue, a worker, an offer or a commit), and only that part passes it on or forgets it.
/// Its binding is that of its last arrival.
struct LocalInstance : Binding {
  /// As last committed. Its `attempts` counts the starts that have not come to an orderly end.
  store::Instance row;
  std::optional<Bytes> document;   ///< Absent while it is only in the store.
  std::vector<Bytes> attachments;  ///< Either all that the row has, or fewer if they must be read.
  bool prefetched = false;         ///< Its document has been asked for ahead of a start.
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

  bool has_attachments() const {
    return attachments.size() == store::links_of(row).attachments.size();
  }
  bool can_run() const { return process != nullptr && process->can_run(step); }
};

}  // namespace covey::scheduler
