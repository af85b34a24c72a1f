#pragma once

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

#include "channel/layers.h"
#include "simulated/group.h"
#include "support/seeds.h"

namespace covey::sim {

using namespace std::chrono_literals;

inline const Registry& all_layers() {
  static const Registry registry = builtin_registry();
  return registry;
}

/// Tells the story once for each of the first so many seeds. COVEY_TRACE=1 prints what happens.
inline void on_stack(const std::string& stack, std::uint64_t seeds,
                     const std::function<void(Group&)>& story) {
  for (std::uint64_t seed = 1; seed <= test::seed_count(seeds); ++seed) {
    INFO("seed ", seed, " on ", stack);
    Group group(all_layers(), stack, seed);
    if (std::getenv("COVEY_TRACE") != nullptr) {
      group.timeline().set_trace_sink([](std::string_view line) { fmt::print("{}\n", line); });
    }
    REQUIRE_NOTHROW(story(group));
  }
}

/// TCPPING lists the first `machines`.
inline void on_udp_and_tcp(std::size_t machines, std::uint64_t seeds,
                           const std::function<void(Group&)>& story) {
  on_stack(udp_stack(), seeds, story);
  on_stack(tcp_stack(machines), seeds, story);
}

/// Unlike `Group::await`, it stops before a frame that is sent at that moment arrives.
inline void run_until(Group& group, const std::function<bool()>& condition) {
  const TimePoint limit = group.timeline().now() + 10s;
  while (!condition() && group.timeline().now() < limit) group.run_for(20us);
  REQUIRE(condition());
}

/// Starts a member with a stack of its own, on a new machine unless one is given.
inline SimulatedMember& start_with(Group& group, const std::string& stack,
                                   std::optional<Machine> machine = {}) {
  return group.start(machine.value_or(group.machines()),
                     MemberSetup{resolve_stack(stack, group.setup().stack.registry)});
}

/// The started members from `first` up to, but without, `end`.
inline std::vector<SimulatedMember*> members_of(Group& group, std::size_t first, std::size_t end) {
  std::vector<SimulatedMember*> members;
  for (std::size_t i = first; i < end; ++i) members.push_back(&group[i]);
  return members;
}

inline std::size_t views_installed(Group& group) {
  std::size_t count = 0;
  for (const SimulatedMember* member : group.live()) count += member->views().size();
  return count;
}

/// Whether a view from the `first` on lacks the member.
inline bool ever_removed(const SimulatedMember& holder, const SimulatedMember& member,
                         std::size_t first) {
  return std::any_of(holder.views().begin() + static_cast<std::ptrdiff_t>(first),
                     holder.views().end(),
                     [&](const auto& view) { return !view->contains(member.id()); });
}

/// Loses the next so many frames that are at least this large.
inline void lose_frames(Group& group, std::size_t least_bytes, int count) {
  group.network().filter = [=](const Port&, const Port&, std::string_view frame) mutable {
    return frame.size() < least_bytes || count-- <= 0;
  };
}

}  // namespace covey::sim
