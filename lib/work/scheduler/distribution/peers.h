#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "scheduler/distribution/load.h"

namespace covey::scheduler {

/// Describes an instance that could be handed off.
struct Candidate {
  int queue = 4;
  int weight = 3;
  StepId step = 0;
  bool even_if_closed = false;
};

/// One node's announcements, for as long as nothing changes them.
struct Member {
  const std::string& name;
  const Load& load;
  const std::vector<StepId>& runnable_steps;
  const std::vector<Pin>& pins;

  bool can_run(StepId step) const { return std::ranges::binary_search(runnable_steps, step); }
  bool in(const runtime::NodeSet& set) const { return set.contains(name, load.site); }
};

/// What this node knows of the others.
class Peers {
 public:
  explicit Peers(const Settings& settings) : settings_(settings) {}

  /// Records a peer's load announcement. The peer stops being suspect if its pause is over.
  void announced(const std::string& name, Load load, TimePoint now);
  /// Records a peer's answer to an offer. A peer that accepted no instance is suspect until it next
  /// announces its load.
  void answered(const std::string& name, Load load, bool took_any);
  /// Records that an offer could not be sent, or got no answer. From the second failure in a row
  /// the peer gets no offers for a pause, which doubles each time.
  void failed(const std::string& name, TimePoint now);
  void forget(const std::string& name) { peers_.erase(name); }
  /// The members of the distribution channel.
  void set_reachable(std::set<std::string> names);
  /// Adds an offered instance to the peer's load, or removes it if `sign` is -1. It counts until
  /// the peer's answer brings the real load.
  void count(const std::string& name, const Candidate& candidate, int sign);

  /// Replaces `nodes` with every peer as the instance would find it. Pins are not looked at. A peer
  /// that has measured no run time is taken to have `own_run_seconds`.
  void survey(const Candidate& candidate, double own_run_seconds, TimePoint now,
              std::vector<CandidateNode>& nodes) const;

  bool empty() const { return peers_.empty(); }
  std::size_t size() const { return peers_.size(); }
  bool knows(const std::string& name) const { return peers_.contains(name); }
  /// Whether a peer inside the step's mandatory nodes can run it.
  bool anyone_can(const StepDefinition& step) const;
  std::vector<Member> members() const;
  std::vector<NodeStatus> describe(TimePoint now, store::WallTime wall_time) const;
  /// What the peers have announced as stuck on them.
  std::vector<StuckWork> stuck() const;

 private:
  struct Peer {
    Load load;
    std::vector<StepId> runnable_steps;
    std::map<std::string, std::uint64_t> handed_to;
    std::vector<Pin> pins;
    std::vector<StuckWork> stuck;
    TimePoint heard;
    bool reachable = false;
    bool suspect = false;
    int failures = 0;
    TimePoint paused_until;
    PerQueue<std::int64_t> offered;
    std::int64_t offered_weight = 0;
  };

  static void update(Peer& peer, Load load);
  /// Why the peer gets no work whatever it announces, or empty.
  std::string_view doubt(const Peer& peer, TimePoint now) const;
  bool takes(const Peer& peer, const Candidate& candidate, TimePoint now) const;

  const Settings& settings_;
  std::map<std::string, Peer> peers_;
  std::set<std::string> reachable_;
};

}  // namespace covey::scheduler
