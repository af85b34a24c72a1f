#pragma once

#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "scheduler/definitions.h"
#include "scheduler/distribution/peers.h"
#include "scheduler/queues/instance_table.h"

namespace covey::scheduler {

/// Counts this node's waiting instances whose next step no node in view can run. Memory holds only
/// a window of them, so it reads the store, and does so only while there are any.
class StuckSurvey {
 public:
  /// A survey reads no more of the backlog than this.
  static constexpr std::int64_t most_rows = 100'000;
  /// A report names no more steps than this.
  static constexpr std::size_t most_steps = 20;

  StuckSurvey(const Settings& settings, InstanceTable& table, Definitions& definitions,
              const Peers& peers, Host& host)
      : settings_(settings), table_(table), definitions_(definitions), peers_(peers), host_(host) {}

  /// Call this often. Returns true once after each survey that has found other counts.
  bool advance();
  /// The last survey's counts, without the steps that a peer has become able to run since.
  /// `members` begins with this node.
  std::vector<StuckWork> report(const std::vector<Member>& members) const;

 private:
  struct Group {
    Binding binding;
    int queue = 0;
    std::int64_t count = 0;
  };
  /// By process and step.
  using Groups = std::map<std::pair<std::string, std::string>, Group>;

  bool is_stuck(const Binding& binding) const;
  bool any_stuck_in_memory();
  void read(int queue, store::InstanceId after);
  void take(int queue, const std::vector<store::Instance>& rows);
  void finish();

  const Settings& settings_;
  InstanceTable& table_;
  Definitions& definitions_;
  const Peers& peers_;
  Host& host_;
  Groups found_;
  bool cut_short_ = false;  ///< The last survey ended at `most_rows`.
  bool changed_ = false;
  Groups finding_;
  std::int64_t rows_read_ = 0;
  TimePoint began_;
  TimePoint next_;  ///< The latest time while a survey is under way.
};

/// Adds `more` to `all`, in which each step of a process appears once.
void merge_stuck(std::vector<StuckWork>& all, const std::vector<StuckWork>& more);

}  // namespace covey::scheduler
