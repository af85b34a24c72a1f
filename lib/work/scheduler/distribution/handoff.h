#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "process/versions.h"
#include "scheduler/distribution/messages.h"
#include "scheduler/distribution/peer_chooser.h"
#include "scheduler/queues/instance_table.h"

namespace covey::scheduler {

/// The sending side of a handoff. It offers instances to a peer, commits the new owner of those
/// that the peer accepts, and then sends `Go`. If no answer comes in time it keeps them, so a
/// timeout never starts an instance twice.
class HandoffSender {
 public:
  HandoffSender(const Settings& settings, InstanceTable& table, Peers& peers,
                PolicyFaults& policy_faults, Host& host)
      : settings_(settings),
        table_(table),
        peers_(peers),
        host_(host),
        chooser_(settings, peers, policy_faults) {}

  /// Decides whether to hand the instance off, and returns true if it has taken it for an
  /// offer. `own` is the load that the instance would meet here.
  bool consider(LocalInstance& instance, const QueuePosition& own, Move move);
  /// Sends the instances that `consider` has taken, in one offer for each peer.
  void flush();
  void on_answer(const std::string& from, OfferReply answer);
  /// Gives up on the offers that are overdue, and on all those to `departed`.
  void expire(const std::string* departed = nullptr);
  bool idle() const { return gathered_.empty() && offered_.empty(); }

 private:
  struct PendingOffer {
    std::string peer;
    std::vector<LocalInstance*> instances;
    Offer offer;
    TimePoint deadline;
  };

  void send(PendingOffer pending);
  void uncount(const PendingOffer& pending);
  void commit(const std::string& peer, std::uint64_t id,
              const std::vector<LocalInstance*>& instances);

  const Settings& settings_;
  InstanceTable& table_;
  Peers& peers_;
  Host& host_;
  PeerChooser chooser_;
  std::map<std::string, PendingOffer> gathered_;
  std::map<std::uint64_t, PendingOffer> offered_;
  std::uint64_t last_id_ = 0;
};

/// The receiving side of a handoff. Accepted instances count towards this node's load at once, but
/// cannot run until the sender's `Go` arrives.
class HandoffReceiver {
 public:
  HandoffReceiver(const Settings& settings, InstanceTable& table, process::Versions& versions,
                  Host& host)
      : settings_(settings), table_(table), versions_(versions), host_(host) {}

  /// Accepts each item that would be better off here, judged by this node's current `load`.
  std::vector<bool> on_offer(const std::string& from, const Offer& offer, Load load);
  void on_go(const std::string& from, Go go);
  /// Drops the reservations whose `Go` is overdue. If the sender did commit the new owner, the
  /// backlog scanner finds the rows.
  void expire();
  void departed(const std::string& peer);

  std::int64_t held(int queue) const { return held_.count.of(queue); }
  std::int64_t held_weight() const { return held_.weight; }
  bool idle() const { return reservations_.empty(); }

 private:
  struct Reservation {
    PerQueue<std::int64_t> count;
    std::int64_t weight = 0;
    TimePoint deadline;
  };
  using Reservations = std::multimap<std::pair<std::string, std::uint64_t>, Reservation>;

  void release(const std::function<bool(const Reservations::value_type&)>& which);

  const Settings& settings_;
  InstanceTable& table_;
  process::Versions& versions_;
  Host& host_;
  Reservations reservations_;
  Reservation held_;
};

}  // namespace covey::scheduler
