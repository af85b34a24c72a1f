#pragma once

#include <functional>
#include <map>
#include <string>

#include "scheduler/queues/local_instance.h"

namespace covey::scheduler {

/// Holds the results of steps that the store has declined, for their data or for their size, and
/// has them tried again. Their instances hold no thread meanwhile.
///
/// A rejection of the data halts the instance, but only if another result has been stored since the
/// last such halt. The fault may otherwise be the whole store's, and no result is thrown away for
/// that.
class DeclinedResults {
 public:
  using Commit = std::function<void(LocalInstance&, store::Change)>;

  DeclinedResults(const Settings& settings, Host& host, Commit commit)
      : settings_(settings), host_(host), commit_(std::move(commit)) {}

  /// Takes an instance that is running in the store, and the change that records its step.
  void add(LocalInstance& instance, store::Change change, const StoreResult& why);
  /// Call this after each commit of a change with a history.
  void committed(const store::Instance& row);
  /// Drops the documents of instances that are no longer running, so that their commits can end.
  void drop_unless(const std::function<bool(store::InstanceId)>& running);
  void forget(store::InstanceId id) { results_.erase(id); }
  void tick();

  bool empty() const { return results_.empty(); }
  /// Names one of the instances and the store's reason. Empty if there is none.
  std::string warning() const;
  /// The store's reason if it declines so many results that nothing more should start, or empty.
  const std::string& trouble() const;

 private:
  struct Result {
    LocalInstance* instance = nullptr;
    store::Change change;
    std::string reason;
    bool rejected = false;
    bool committing = false;
    bool halting = false;  ///< What is being committed is the instance's halt.
  };

  void retry(Result& result);

  const Settings& settings_;
  Host& host_;
  const Commit commit_;
  std::map<store::InstanceId, Result> results_;
  bool may_halt_ = true;
  TimePoint next_try_;
};

}  // namespace covey::scheduler
