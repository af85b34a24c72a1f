#pragma once

#include <vector>

#include "covey/node.h"
#include "node/stored_versions.h"
#include "scheduler/recovery/control.h"

namespace covey::node {

/// Reads and controls process instances, as `Node`'s methods of these names do.
/// Thread-safe.
class Instances {
 public:
  Instances(std::string node, EventLoop& loop, store::Store& store, StoredVersions& versions)
      : node_(std::move(node)), loop_(loop), store_(store), versions_(versions) {}

  std::vector<Instance> wait(const std::vector<InstanceId>& ids, TimePoint deadline);
  std::vector<Instance> list(const InstanceFilter& filter, const InstancePage& page);
  std::map<InstanceState, std::int64_t> count(const InstanceFilter& filter);
  std::int64_t count_up_to(const InstanceFilter& filter, std::int64_t most);
  std::vector<InstanceEvent> history(InstanceId id);
  std::optional<Bytes> input(InstanceId id, std::size_t event);
  bool correct(InstanceId id, Bytes document);
  std::optional<Bytes> document(InstanceId id, store::DocumentId store::Instance::* which);
  std::optional<std::string> process_data(InstanceId id);
  std::size_t control(const InstanceFilter& filter, scheduler::Action action);
  std::size_t move(const InstanceFilter& filter, const MoveTarget& target);
  std::int64_t write_audit(AuditEntry entry);
  std::vector<AuditEntry> audit(const InstancePage& page);

 private:
  /// False if the deadline has passed, or the node has stopped.
  bool pause(Duration time, TimePoint deadline);
  Instance describe(store::Instance row, StoredVersions::Misses& misses);
  /// For each row, why no node can start it now.
  std::vector<std::string> why_waiting(const std::vector<store::Instance>& rows);

  const std::string node_;
  EventLoop& loop_;
  store::Store& store_;
  StoredVersions& versions_;
};

}  // namespace covey::node
