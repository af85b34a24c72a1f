#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "simulated/simulated_disk.h"
#include "simulated/timeline.h"
#include "stack/host.h"

namespace covey::sim {

/// Machines are numbered from 0, and each has one address.
using Machine = std::size_t;

Endpoint address_of(Machine machine, std::uint16_t port = 0);

/// What happens to traffic on its way into one machine.
struct Conditions {
  Duration delay = std::chrono::microseconds(100);
  Duration jitter = std::chrono::microseconds(20);  ///< Reorders datagrams.
  double loss = 0;  ///< A stream is slowed by it, and now and then loses frames to a reconnect.
  double duplication = 0;
  std::size_t largest_frame = SIZE_MAX;  ///< Larger datagrams vanish.
  bool multicast = true;
  double bytes_per_second = 0;  ///< If set, a bottleneck, whose full queue drops datagrams.
  Duration queue = std::chrono::milliseconds(2);
};

/// A bound transport. It receives until its owner lets go of it.
struct Port {
  Machine machine = 0;
  std::shared_ptr<Process> process;
  WireReceiver* receiver = nullptr;
  MemberId member{};
  std::string group;  ///< Ports with the same one hear each other's multicasts.
  WireInfo info;
  std::map<MemberId, TimePoint> last_arrival;  ///< Keeps each of its streams in order.
  std::set<MemberId> stream_peers;
};

/// A side socket's listener, with those who watch it.
struct Listener {
  struct Connection {
    std::uint64_t token = 0;
    std::function<void()> on_close;
    bool claimed = false;
    bool overdue = false;
  };

  Machine machine = 0;
  std::vector<Connection> connections;
};

/// Carries frames between simulated machines, with the loss, delay and cuts that it is told to
/// apply.
class Network {
 public:
  explicit Network(Timeline& timeline) : timeline_(timeline) {}

  Timeline& timeline() const { return timeline_; }
  Conditions& conditions(Machine machine) { return inbound_[machine].conditions; }
  /// Cuts one direction of a link. A TCP stream works only if both directions do.
  void cut(Machine from, Machine to) { cuts_.emplace(from, to); }
  void partition(const std::vector<Machine>& one, const std::vector<Machine>& other);
  /// No stream reaches the machine any more, and it does not refuse connections either.
  void switch_off(Machine machine) { switched_off_.insert(machine); }
  /// Ends every cut and restores every machine's conditions.
  void heal();
  bool connects(Machine one, Machine other) const;
  /// No link is cut, and no machine loses more than a fifth of its traffic.
  bool is_whole() const;

  /// Host names, and how long a look-up takes.
  std::map<std::string, Machine> names;
  Duration lookup_time = std::chrono::milliseconds(1);
  /// Sees every frame that is sent, and may return false to lose it.
  std::function<bool(const Port& from, const Port& to, std::string_view frame)> filter;

  /// If set, members that pass from one view to the same next one share one copy of it. Thousands
  /// of members would otherwise need many gigabytes.
  std::optional<std::map<std::pair<ViewId, ViewId>, std::weak_ptr<const IndexedView>>> shared_views;

  /// With how many others the member has exchanged frames over streams since `forget_streams`.
  std::size_t streams_of(MemberId member) const;
  void forget_streams();

  /// Each machine has one disk, whatever folder a process names.
  const std::shared_ptr<SimulatedDisk>& disk(Machine machine);
  const std::map<Machine, std::shared_ptr<SimulatedDisk>>& disks() const { return disks_; }

  bool is_free(const Endpoint& endpoint) const;
  void open(const std::shared_ptr<Port>& port);
  void close(const Port& port);
  void send(Port& from, const Endpoint& to, MemberId member, const Bytes& frame);
  void multicast(Port& from, const Bytes& frame);
  using Listeners = std::map<Endpoint, Listener>;
  Listeners& listeners() { return listeners_; }

 private:
  struct Inbound {
    Conditions conditions;
    TimePoint busy_until;
  };

  void carry_datagram(const Port& from, const std::shared_ptr<Port>& to, const Bytes& frame);
  void carry_on_stream(Port& from, const std::shared_ptr<Port>& to, const Bytes& frame);
  Duration pass_bottleneck(Inbound& inbound, std::size_t size);
  void deliver(const Port& from, const std::shared_ptr<Port>& to, const Bytes& frame,
               Duration delay);

  Timeline& timeline_;
  std::map<Machine, Inbound> inbound_;
  std::set<std::pair<Machine, Machine>> cuts_;
  std::set<Machine> switched_off_;
  std::map<MemberId, std::shared_ptr<Port>> ports_;
  std::map<Endpoint, std::shared_ptr<Port>> bound_;
  Listeners listeners_;
  std::map<Machine, std::shared_ptr<SimulatedDisk>> disks_;
};

}  // namespace covey::sim
