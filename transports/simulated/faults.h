#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "simulated/group.h"

namespace covey::sim {

/// Joiners get at most so many machines beyond those that the group started on.
inline constexpr std::size_t max_added_machines = 3;

/// Whether the frame is one of NAKACK or UNICAST. Sealed, relayed and cut frames do not show that.
bool is_reliable_frame(std::string_view frame);
/// The same for UNICAST alone.
bool is_unicast_frame(std::string_view frame);

/// Chooses faults at random and inflicts them on a group.
///
/// Mild faults are those that a group must ride out: loss of up to a fifth, short pauses, one
/// broken link, stalled consumers, and other members coming and going. They may remove no founder.
class Faults {
 public:
  /// Starts a member on a machine. By default, one like the others.
  using Starter = std::function<void(Machine)>;

  /// The founders are the members that are live now, and must have converged if `mild`.
  Faults(Group& group, bool mild, Starter starter = {});

  void strike();
  /// Inflicts faults that soon lead to another view. They are not mild.
  void regroup();
  /// Makes a member's multicasts arrive after the plan of the flush that removes it. It is not
  /// mild.
  void delay_past_plan();
  /// The machine gets no reliable unicasts until the network heals. Flushes may still end, but no
  /// contest between states does. It is not mild.
  void lose_unicasts(Machine machine);
  /// Heals the network, and waits for pauses and leaves to finish. Mild faults must let all
  /// messages through before that. `slack` lengthens each wait.
  void end(Duration slack = {});
  /// Throws `Failure` if mild faults removed a founder.
  void check_nobody_was_wronged() const;

 private:
  void degrade_network();
  void cut_link();
  void partition();
  void isolate();
  void deafen();
  void starve();
  void pause_member();
  void stall_member();
  void add_member();
  void remove_member();
  void heal();

  Machine any_machine() { return dice_.below(group_.machines()); }
  SimulatedMember& any_member();
  void note(std::string_view what) { dice_.note(what); }

  Group& group_;
  Timeline& dice_;
  bool mild_;
  Starter starter_;
  std::size_t machine_limit_;
  /// With the number of views that each had seen when the faults began.
  std::vector<std::pair<SimulatedMember*, std::size_t>> founders_;
  std::vector<SimulatedMember*> leavers_;
  bool link_cut_ = false;
  TimePoint next_mild_pause_;
};

}  // namespace covey::sim
