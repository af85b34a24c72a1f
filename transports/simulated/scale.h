#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "simulated/group.h"

namespace covey::sim {

/// What one member sends and receives in a second, without IP, UDP and TCP headers.
struct Traffic {
  double frames = 0;
  double bytes = 0;
};

struct IdleCost {
  Traffic average;
  Traffic coordinator;
  /// On TCP: with how many others a member exchanges frames.
  double average_connections = 0;
  std::size_t most_connections = 0;
};

struct ViewCost {
  Duration time{};        ///< Until all hold one view.
  std::size_t views = 0;  ///< The most that any one member installed meanwhile.
};

/// Puts a group of up to thousands through the events whose cost could grow with its size. Each
/// throws `Failure` if the group does not settle, or breaks a promise.
class ScaleTrial {
 public:
  /// `transport` is UDP or TCP.
  ScaleTrial(const Registry& registry, const std::string& transport, std::uint64_t seed);

  Group& group() { return group_; }
  /// Starts so many members in the same instant.
  ViewCost join(std::size_t count);
  /// Ends so many members, the coordinator among them, in the same instant. If they are `killed`,
  /// their hosts answer that the ports are closed. Otherwise they only fall silent.
  ViewCost crash(std::size_t count, bool killed);
  IdleCost idle(Duration duration);
  /// Returns how many members were removed while every member lost that share of its frames.
  std::size_t lose(double share, Duration duration);
  /// Returns how long one multicast from the youngest member takes to reach all.
  Duration multicast();

 private:
  ViewCost settle(const std::function<void()>& change);

  std::string transport_;
  Group group_;
};

}  // namespace covey::sim
