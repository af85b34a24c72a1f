#pragma once

#include "scheduler/queues/instance_table.h"

namespace covey::scheduler {

/// Reads the small documents of the instances that will start soon, many in one call. An instance
/// that came from a peer or from the backlog would otherwise hold its thread for a read of its own.
/// A start does not wait for this, and reads the document itself if it is still absent.
class DocumentPrefetcher {
 public:
  DocumentPrefetcher(const Settings& settings, InstanceTable& table, Host& host)
      : settings_(settings), table_(table), host_(host) {}

  void advance();

 private:
  void read(const std::vector<LocalInstance*>& instances);

  const Settings& settings_;
  InstanceTable& table_;
  Host& host_;
  bool reading_ = false;
};

}  // namespace covey::scheduler
