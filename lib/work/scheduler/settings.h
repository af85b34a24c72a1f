#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "covey/clock.h"
#include "covey/scheduling.h"
#include "process/definition.h"
#include "runtime/host.h"
#include "store/cluster_settings.h"
#include "throttling/settings.h"

namespace covey::scheduler {

using process::Catalog;
using process::ProcessDefinition;
using process::StepDefinition;
using process::StepId;
using runtime::Host;
using runtime::Lane;
using runtime::StoreResult;

template <typename T>
class PerQueue : public std::array<T, queue_count> {
 public:
  PerQueue() : std::array<T, queue_count>{} {}
  /// Queues are numbered from 1.
  T& of(int queue) { return this->at(queue - 1); }
  const T& of(int queue) const { return this->at(queue - 1); }
};

/// Describes a queue that is outside its time windows.
struct Closure {
  std::string reason;         ///< Such as `closed until Monday 22:00`.
  store::WallTime opens = 0;  ///< Zero for never.

  bool operator==(const Closure&) const = default;
};

struct QueueSettings {
  int allocation = 10;
  int min_threads = 0;
  int max_threads = 4096;
  int cycle_steps = 100;
  Duration cycle_time = std::chrono::seconds(10);
  Duration max_wait = std::chrono::seconds(60);
  std::int64_t depth = 2'000'000;
  int first_cycle_steps = 0;  ///< Zero stands for `cycle_steps`.
  bool rescheduling = true;
  std::optional<Duration> reschedule_interval;  ///< If absent, the node's applies.
  bool steals_threads = false;
  bool allows_stealing = true;
  std::optional<throttling::WindowSettings> windows;

  // The scheduler sets these while it runs.
  bool paused = false;
  std::optional<Closure> closed;

  bool stopped() const { return paused || closed; }
};

/// docs/node-settings.md explains the keys behind these fields. The defaults are defined here.
struct Settings {
  std::string node;
  std::string site;
  int threads = 4;
  PerQueue<QueueSettings> queues;
  std::shared_ptr<SchedulingPolicy> policy;  ///< Fair share if null.

  bool by_weight = false;
  double threshold = 10;
  double site_threshold = 50;
  Duration announce_interval = std::chrono::seconds(2);
  Duration reschedule_interval = std::chrono::milliseconds(250);
  Duration switch_interval = std::chrono::seconds(2);
  Duration offer_timeout = std::chrono::seconds(2);

  /// False if the store ends with this node, which must then finish its work before it stops.
  bool store_outlives_node = true;
  Duration lease = store::default_lease_length;
  store::RetentionRequest retention;
  int max_interruptions = 3;
  std::int64_t window = 8192;
  int start_batch = 512;
};

}  // namespace covey::scheduler
