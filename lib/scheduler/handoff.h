#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "scheduler/job_table.h"
#include "scheduler/messages.h"
#include "scheduler/peers.h"

namespace covey::scheduler {

/// The sending half of a handoff, which alone decides: offer, commit the new owner, say go. With
/// no answer in time it keeps the work, so a timeout never starts a process twice.
class Sender {
 public:
  Sender(const Settings& settings, JobTable& table, Peers& peers, Host& host)
      : settings_(settings), table_(table), peers_(peers), host_(host) {}

  /// The distribution decision. Returns true if it has taken the job to send it away. `own` is
  /// what the job faces here; `may_stay` is false while this node starts nothing.
  bool consider(Job& job, const Prospect& own, bool may_stay);
  /// Sends what `consider` has gathered, one offer to a peer.
  void flush();
  void on_answer(const std::string& from, Answer answer);
  /// Gives up on the offers that are overdue, and on all those to `departed`.
  void expire(const std::string* departed = nullptr);
  bool idle() const { return gathered_.empty() && offered_.empty(); }

 private:
  struct Parcel {
    std::string peer;
    std::vector<Job*> jobs;
    Offer offer;
    std::size_t bytes = 0;
    TimePoint deadline;
  };

  const std::string* destination(const Job& job, const Candidate& candidate, const Prospect& own,
                                 bool may_stay, bool& forced) const;
  void send(Parcel parcel);
  void uncount(const Parcel& parcel);
  void commit(const std::string& peer, std::uint64_t id, const std::vector<Job*>& jobs);

  const Settings& settings_;
  JobTable& table_;
  Peers& peers_;
  Host& host_;
  std::map<std::string, Parcel> gathered_;
  std::map<std::uint64_t, Parcel> offered_;
  std::uint64_t last_id_ = 0;
};

/// The receiving half. What it accepts counts as its load, but cannot run before the sender's go.
class Receiver {
 public:
  Receiver(const Settings& settings, JobTable& table, Host& host, std::vector<Ability> abilities)
      : settings_(settings), table_(table), host_(host), abilities_(std::move(abilities)) {}

  /// Accepts each item that would be better off here, by this node's true `load`.
  std::vector<bool> on_offer(const std::string& from, const Offer& offer, Load load);
  void on_go(const std::string& from, Go go);
  /// Records what has become of this node's instances on a peer that shares no store with it.
  void on_relay(const std::string& from, Relay relay);
  void on_recall(const std::string& from, const Recall& recall);
  /// A go that never comes costs nothing more: if the row was committed, the sweep finds it.
  void expire();
  void departed(const std::string& peer);

  std::int64_t held(int queue) const { return held_.count.of(queue); }
  std::int64_t held_weight() const { return held_.weight; }
  bool idle() const { return holds_.empty(); }
  const std::vector<Ability>& abilities() const { return abilities_; }

 private:
  struct Hold {
    PerQueue<std::int64_t> count;
    std::int64_t weight = 0;
    TimePoint deadline;
  };
  using Holds = std::multimap<std::pair<std::string, std::uint64_t>, Hold>;

  void release(const std::function<bool(const Holds::value_type&)>& which);

  const Settings& settings_;
  JobTable& table_;
  Host& host_;
  const std::vector<Ability> abilities_;
  Holds holds_;
  Hold held_;
};

}  // namespace covey::scheduler
