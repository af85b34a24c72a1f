#pragma once

#include <doctest/doctest.h>

#include <map>
#include <vector>

#include "channel/requests.h"
#include "simulated/faults.h"

namespace covey::sim {

using namespace std::chrono_literals;

struct Entry {
  MemberId sender{};
  std::uint64_t number = 0;

  bool operator==(const Entry&) const = default;
};

/// An application whose state is the list of multicasts that it has applied.
struct Replica {
  std::vector<Entry> log;
  bool current = false;  ///< It has the group's state.
  std::uint64_t sent = 0;
  std::uint64_t to_send = 0;  ///< It sends up to this number, as flow control allows.
  std::size_t parts_given = 0;
  std::size_t parts_taken = 0;
  std::size_t asked = 0;
  std::size_t to_ask = 0;  ///< Group requests, likewise.
  std::vector<Replies> outcomes;
};

struct ReplicaOptions {
  std::string layers;
  bool keeps_state = false;
  std::size_t message_bytes = 16;
  /// Each part of a state holds ten entries, and this much more.
  std::size_t part_padding = 0;
};

/// A simulated group whose members run a `Replica` as their top layer. Odd seeds use TCP.
class Replicas {
 public:
  Replicas(const ReplicaOptions& options, std::uint64_t seed);

  Group* operator->() { return &group_; }
  Group& group() { return group_; }
  Replica& of(const SimulatedMember& member) { return replicas_[member.id()]; }
  Replica& operator[](std::size_t index) { return of(group_[index]); }

  /// Lets time pass while random members multicast.
  void run_busy(Duration duration);
  /// Strikes with random faults under traffic, ends them, and waits for one view.
  void suffer(bool mild);
  /// Has each member send once more, and waits until all have applied that.
  void settle();
  void lose(double share);

 private:
  Registry registry(const ReplicaOptions& options);

  std::map<MemberId, Replica> replicas_;
  Group group_;
};

/// The numbers of one sender's entries.
std::vector<std::uint64_t> numbers_of(const Replica& replica, MemberId sender);
/// From 1 to `last`.
std::vector<std::uint64_t> all_numbers(std::uint64_t last);
/// Runs the scenario with so many seeds, or with as many as COVEY_SEEDS says.
/// COVEY_TRACE=SEED runs that one alone, and prints what happens.
void for_seeds(std::uint64_t count, const std::function<void(std::uint64_t)>& scenario);

}  // namespace covey::sim
