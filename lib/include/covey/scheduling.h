#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>

#include "covey/clock.h"

namespace covey {

inline constexpr int queue_count = 9;

/// One of a node's nine queues, as a policy sees it.
struct QueueState {
  int number = 0;  ///< From 1 to 9.
  /// It has work waiting, and `MaxPoolSize` and the other queues' `MinPoolSize` allow it a thread.
  bool eligible = false;
  std::size_t waiting = 0;
  int running = 0;         ///< Threads that it holds.
  int allocation = 0;      ///< `ResourceAllocation`.
  Duration max_wait{};     ///< `MaxWaitTime`.
  Duration oldest{};       ///< How long its first instance has waited.
  Duration unserved{};     ///< How long it has had work waiting without being given a thread.
  Duration average_run{};  ///< How long an instance keeps a thread. Zero until measured.
};

/// Shares a node's threads among its queues. It is called on the scheduler's thread only, so it
/// needs no lock and must not block.
class SchedulingPolicy {
 public:
  virtual ~SchedulingPolicy() = default;

  /// Returns the number of the eligible queue that gets a free thread; there is at least one. Any
  /// other answer, or an exception, leaves the thread idle until the scheduler asks again.
  virtual int next_queue(std::span<const QueueState> queues, int max_threads) = 0;
};

/// An instance whose next step could run on another node.
struct WaitingInstance {
  std::int64_t id = 0;
  std::string_view process;
  std::string_view step;
  std::string_view key;
  std::string_view label;
  int queue = 0;
  int weight = 0;
  std::int64_t document_bytes = 0;
  Duration waited{};  ///< On this node.
  int moves = 0;      ///< Its handoffs since it last ran.
};

/// A node, with the load that the instance would meet there. What has been offered to a peer since
/// its last report is counted in.
struct CandidateNode {
  std::string_view name;
  std::string_view site;
  /// It may have the instance: it takes work, has the step, is inside the step's pins, and its
  /// queue is open and has room.
  bool eligible = false;
  std::int64_t backlog = 0;  ///< Instances in the queue, less the threads that are free for them.
  int threads = 1;           ///< The threads that the queue can count on.
  double run_seconds = 0;    ///< How long an instance keeps a thread. Zero until measured.
  std::int64_t weight = 0;   ///< Of the running and waiting instances of all open queues.
  double load_factor = 0;    ///< The seconds that the instance can expect to wait.
};

/// All that a choice of peer can go by. Its views last only for the call.
struct Placement {
  WaitingInstance instance;
  CandidateNode here;                    ///< If it is not eligible, the instance must leave.
  std::span<const CandidateNode> peers;  ///< By name. At least one is eligible.
  double threshold = 0;                  ///< `DistributionThreshold`, in percent.
  double cross_site_threshold = 0;       ///< `CrossSiteThreshold`.
};

struct PeerChoice {
  enum class Kind {
    built_in,  ///< The node's method decides, by queue depth or by weight.
    stay,      ///< If the instance must leave, this counts as `built_in`.
    move,
    /// The peer checks its present load, and refuses unless that is below this node's.
    move_if_less_loaded,
  };

  Kind kind = Kind::built_in;
  std::string peer;  ///< Where it is to move. This node's own name counts as `stay`.
};

/// A scheduling policy that also decides which node runs an instance. It is registered and chosen
/// like any other.
class DistributionPolicy : public SchedulingPolicy {
 public:
  /// An answer of `next_queue` that leaves the choice to `FairShareSchedulingPolicy`.
  static constexpr int fair_share = std::numeric_limits<int>::min();
  /// After this many handoffs an instance moves only if it must, until it has run.
  static constexpr int max_moves = 8;

  int next_queue(std::span<const QueueState> /*queues*/, int /*max_threads*/) override {
    return fair_share;
  }

  /// Is asked when an instance is queued, and again in each rescheduling while it waits. An
  /// exception, or a peer that is not eligible, is reported and counts as `built_in`.
  virtual PeerChoice choose_peer(const Placement& placement) = 0;
};

}  // namespace covey
