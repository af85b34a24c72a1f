#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "simulation/group/scenario.h"
#include "stack/signals.h"
#include "stack/site_control.h"

namespace covey::sim {

/// An application whose state lists every multicast that it has applied. As behind a channel's
/// inbox, it acts a little later than it is told, and in order. It fails the test if it is to apply
/// a multicast twice, out of order, or to a state that is not whole.
class Replica {
 public:
  /// A sender's name, with a mark if the multicasts stay at its site; and their numbers.
  using State = std::map<std::string, std::vector<std::uint64_t>>;
  /// `send` gives false while the member cannot take the event.
  Replica(Timeline& timeline, std::function<bool(const Event&)> send)
      : timeline_(timeline), send_(std::move(send)) {}

  static Bytes change(const std::string& stream, std::uint64_t number);
  static bool is_change(const Batch& batch) { return batch.body.view().ends_with('\n'); }
  void deliver(const Batch& batch);
  void notify(const Event& event);
  /// A piece of the state that says nothing, to make it as large as a test needs.
  std::size_t padding = 0;
  bool refuses_next_state = false;
  bool refuses_to_give = false;

  State state;
  bool current = false;
  std::size_t states_taken = 0;
  std::vector<std::string> push_failures;  ///< Empty for each push that has succeeded.

 private:
  void later(std::function<void()> action);
  void work();
  void apply(std::string_view line);
  std::deque<Bytes> parts() const;
  void give(std::uint64_t transfer);
  void take(const StateReceived& received);
  Snapshot snapshot(const SnapshotWanted& wanted) const;

  Timeline& timeline_;
  std::function<bool(const Event&)> send_;
  std::deque<std::function<void()>> inbox_;
  std::deque<Event> answers_;
  bool working_ = false;
  bool whole_ = true;
  bool spoiled_ = false;
  std::uint64_t refused_transfer_ = 0;
  std::uint64_t given_transfer_ = 0;
  std::deque<Bytes> to_give_;
};

}  // namespace covey::sim
