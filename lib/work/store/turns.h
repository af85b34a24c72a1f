#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "store/store.h"

// How one transaction decides whose turn it is: among the instances that have one order key, and
// among those whose steps share a limit. The rows that must wait are in no node's memory.
namespace covey::store {

struct OrderKeyWanted {
  /// How many of its lowest ids must be read. If any instance ends, their rows are needed too.
  std::int64_t lowest() const { return std::ssize(ending) + 1; }

  std::set<InstanceId> ending;
  bool may_join = false;
};
std::map<std::string, OrderKeyWanted> order_keys_wanted(const Transaction& transaction);

/// By order key: ids of unfinished instances. Exactly one of a key's is not `held`.
using OrderKeys = std::map<std::string, std::set<InstanceId>>;
/// By order key: until when a step may still run that was cancelled as its instance ended.
using CancelledSteps = std::map<std::string, WallTime>;

struct OrderRead {
  OrderKeys keys;
  CancelledSteps cancelled;  ///< Those whose time has not passed.
};

struct OrderWrites {
  /// Whether each instance is now among the unfinished ones of its key.
  std::map<std::pair<std::string, InstanceId>, bool> unfinished;
  CancelledSteps cancelled;
};

class OrderEditor {
 public:
  /// The turn passes to this instance.
  struct Next {
    InstanceId id = 0;
    std::string owner;        ///< That of the instance before it.
    WallTime not_before = 0;  ///< Set if a cancelled step may still run.
  };

  OrderEditor(OrderRead& read, OrderWrites& writes) : read_(read), writes_(writes) {}

  /// Makes a new or restarted row `held`, unless no other has its key.
  void join(Instance& row);
  /// Follows a change from `old` to `row`, and corrects the state of `row`.
  void change(const Instance& old, Instance& row, const Change& change);
  /// Call it after all changes.
  std::vector<Next> next();

 private:
  WallTime cancelled_until(const std::string& key) const;

  OrderRead& read_;
  OrderWrites& writes_;
  std::map<std::string, Next> passing_;
};

std::set<std::string> limits_wanted(const Transaction& transaction);

struct LimitsRead {
  ClusterSettings settings;  ///< At least the `limit_settings` of each.
  LimitUses uses;            ///< One for each limit that is wanted.
  std::optional<WallTime> server_time;
  /// Returns up to so many of the rows that wait for a limit, lowest id first.
  std::function<std::vector<Instance>(const std::string& limit, std::int64_t count)> waiting;
};

class LimitEditor {
 public:
  /// `uses` gets the uses that have been read, and then their changes.
  LimitEditor(LimitsRead& read, LimitUses& uses, WallTime now);

  /// Follows a change from `old` to `row`. Makes `row` `limited` if it cannot start.
  void change(const Instance& old, Instance& row, const Change& change);
  /// Call it after all changes. It offers `wake` the ids of rows that may now start, each with the
  /// row as stored if this transaction has not changed it. `wake` returns whether it has woken one.
  using Wake = std::function<bool(const std::string& limit, InstanceId id, const Instance* stored)>;
  void wake_waiting(const Wake& wake);

 private:
  void leave(const Instance& old, const Change& change);
  void start(Instance& row, const std::vector<std::string>& names, bool woken);
  void wait(Instance& row, const std::string& name);

  LimitsRead& read_;
  LimitUses& uses_;
  const WallTime now_;
  std::map<std::string, Limit> limits_;
  std::map<std::string, std::set<InstanceId>> joined_;  ///< Those that began to wait just now.
};

}  // namespace covey::store
